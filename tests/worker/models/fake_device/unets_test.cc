#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/tensors.h"
#include "tests/worker/models/tiny_unets.h"

namespace vtrain::models::unet {
namespace {

TEST(Unets, StayOnTheirDevice) {
  for (const std::string& name : TinyUnetNames()) {
    TinyUnets networks(name);
    const at::Tensor expected = Joined(networks.Differentiate());
    const int64_t reads = test::HostReads();
    const at::Tensor actual = Joined(networks.Differentiate(test::FakeDevice()));
    EXPECT_EQ(test::HostReads(), reads) << name;
    EXPECT_EQ(actual.device(), test::FakeDevice()) << name;
    EXPECT_TRUE(test::Close(actual, expected, 1e-4)) << name;
  }
}

}  // namespace
}  // namespace vtrain::models::unet
