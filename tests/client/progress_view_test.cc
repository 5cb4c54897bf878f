#include "client/vtctl/progress_view.h"

#include <sstream>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

namespace vtrain::vtctl {
namespace {

std::string Shown(int columns, const std::vector<std::string>& events) {
  std::ostringstream out;
  ProgressView view(out, [=] { return columns; });
  for (const std::string& text : events) {
    v1::Event event;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &event));
    view.Show(event);
  }
  view.Finish();
  return out.str();
}

constexpr const char* kResumed = "training_started {step: 49 total_steps: 200}";
constexpr const char* kStep =
    "time {seconds: 99} step {step: 50 loss: 1.5 step_seconds: 2 clips: 8}";

TEST(ProgressView, ShowsLossThroughputAndTimeLeft) {
  EXPECT_THAT(
      Shown(80, {kResumed, kStep}),
      testing::EndsWith("[#####---------------] 50/200  loss 1.5  4.0 clips/s  5:00 left\n"));
}

TEST(ProgressView, FitsANarrowTerminal) {
  EXPECT_THAT(Shown(6, {kResumed, kStep}), testing::EndsWith("\x1b[K[####\n"));
}

TEST(ProgressView, WritesALogWithoutControlCharactersOrRepeats) {
  const std::string log = Shown(0, {kResumed, kStep, kStep, R"(notice {message: "a\033[2Jb"})"});
  EXPECT_EQ(std::ranges::count(log, '\n'), 3);
  EXPECT_THAT(log, testing::EndsWith("left\nNote: a\\x1b[2Jb\n"));
}

}  // namespace
}  // namespace vtrain::vtctl
