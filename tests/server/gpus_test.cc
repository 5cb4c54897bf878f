#include "server/launch/gpus.h"

#include <gtest/gtest.h>

namespace vtrain::server {
namespace {

TEST(Gpus, CudaVisibleDevicesIsReadAsCudaReadsIt) {
  const std::vector<Gpu> all{{"GPU-aa"}, {"GPU-ab"}, {"GPU-c"}};
  for (const auto& [visible, expected] :
       std::vector<std::pair<std::string, std::string>>{{"2,0", "GPU-c GPU-aa "},
                                                        {"GPU-ab, GPU-c", "GPU-ab GPU-c "},
                                                        {"0,-1,1", "GPU-aa "},
                                                        {"1,7,0", "GPU-ab "},
                                                        {"GPU-a", ""},
                                                        {"NoDevFiles", ""},
                                                        {"1,1", "GPU-ab "},
                                                        {"MIG-5", "MIG-5 "}}) {
    std::string uuids;
    for (const Gpu& gpu : VisibleGpus(all, visible)) uuids += gpu.uuid + " ";
    EXPECT_EQ(uuids, expected) << visible;
  }
}

}  // namespace
}  // namespace vtrain::server
