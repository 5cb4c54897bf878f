#include "worker/checkpoint/download_progress.h"

#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace vtrain::checkpoint {
namespace {

// A download that gains `rate` bytes in each of `seconds`, up to `size`.
std::vector<std::string> Lines(int64_t size, int64_t rate, int seconds) {
  std::vector<std::string> lines;
  OnDownloadProgress([&](const std::string& line) { lines.push_back(line); });
  DownloadMeter meter("x", size);
  for (int i = 0; i < seconds; ++i) {
    meter.Update(size - (seconds - i) * rate, absl::FromUnixSeconds(i));
  }
  meter.Finish(absl::FromUnixSeconds(seconds));
  OnDownloadProgress({});
  return lines;
}

TEST(DownloadMeter, SpeaksAtTheStartEveryTenSecondsAndAtTheEnd) {
  EXPECT_THAT(
      Lines(9'800'000'000, 200'000'000, 25),
      testing::ElementsAre("downloading x: 4.8 of 9.8 GB", "downloading x: 6.8 of 9.8 GB, 200 MB/s",
                           "downloading x: 8.8 of 9.8 GB, 200 MB/s",
                           "downloading x: 9.8 of 9.8 GB, 200 MB/s"));
  EXPECT_THAT(
      Lines(20'000'000, 2'500'000, 8),
      testing::ElementsAre("downloading x: 0 of 20 MB", "downloading x: 20 of 20 MB, 2.5 MB/s"));
}

TEST(DownloadMeter, SaysNothingOfSmallFiles) { EXPECT_TRUE(Lines(1'000'000, 1000, 30).empty()); }

}  // namespace
}  // namespace vtrain::checkpoint
