#include <gtest/gtest.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "tests/fuzz/targets.h"
#include "tests/support/must.h"

namespace vtrain::fuzz {
namespace {

using test::Must;

TEST(Seeds, AreReadUnlessTheirNameSaysBad) {
  const auto folders = Must(ListFolder(VT_SEEDS));
  ASSERT_FALSE(folders.empty());
  for (const std::filesystem::path& folder : folders) {
    for (const std::filesystem::path& seed : Must(ListFolder(folder))) {
      const absl::Status verdict = fuzz::Run(folder.filename().native(), Must(ReadFile(seed)));
      EXPECT_EQ(verdict.ok(), !seed.filename().native().starts_with("bad")) << seed << verdict;
    }
  }
}

}  // namespace
}  // namespace vtrain::fuzz
