#include "client/vtctl/progress_view.h"

#include <cmath>
#include <sstream>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/client/parse.h"

namespace vtrain::vtctl {
namespace {

std::string Shown(int columns, const std::vector<std::string>& events) {
  std::ostringstream out;
  ProgressView view(out, [=] { return Screen{.columns = columns, .rows = 24}; });
  for (const std::string& text : events) {
    view.Show(test::Parse<v1::Event>(text));
    view.Draw();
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

TEST(ProgressView, CountsTheVideosOfAnEvaluationWithoutScores) {
  EXPECT_EQ(Shown(0, {R"(evaluation {step: 5 sample_paths: ["a.mp4", "b.mp4", "c-videos.png"]})"}),
            "Step 5: 2 sample videos\n");
}

TEST(ProgressView, FitsANarrowTerminal) {
  EXPECT_THAT(Shown(6, {kResumed, kStep}), testing::EndsWith("\x1b[J[####\n"));
}

TEST(ProgressView, WritesALogWithoutControlCharactersOrRepeats) {
  const std::string log = Shown(0, {kResumed, kStep, kStep, R"(notice {message: "a\033[2Jb"})"});
  EXPECT_EQ(std::ranges::count(log, '\n'), 3);
  EXPECT_THAT(log, testing::EndsWith("left\nNote: a\\x1b[2Jb\n"));
}

TEST(ProgressView, ErasesItsWholePictureBeforeNews) {
  EXPECT_THAT(Shown(80, {kResumed, kStep, "step {step: 51 loss: 1}", R"(notice {message: "hi"})"}),
              testing::HasSubstr("left\r\x1b[6A\x1b[JNote: hi\n"));
}

TEST(ProgressView, TellsOfPausesAndRestarts) {
  EXPECT_EQ(Shown(0, {"state_changed {state: JOB_STATE_PAUSING}",
                      R"(job_id: "job-1" state_changed {state: JOB_STATE_PAUSED})",
                      R"(state_changed {state: JOB_STATE_QUEUED message: "preempted"})",
                      "state_changed {state: JOB_STATE_RUNNING}"}),
            "Saving a checkpoint, then pausing\nPaused until `vtctl resume job-1`\n"
            "Queued again: preempted\n");
}

TEST(ProgressView, LogsAReasonToWaitOnce) {
  std::ostringstream out;
  ProgressView view(out, [] { return Screen(); });
  for (const char* reason : {"2 slots", "2 slots", "", "1 slot"}) view.SetWaitingReason(reason);
  EXPECT_EQ(out.str(), "Waiting: 2 slots\nWaiting: 1 slot\n");
}

TEST(ProgressView, DrawsALongHistoryOnce) {
  std::ostringstream out;
  ProgressView view(out, [] { return Screen{.columns = 80, .rows = 24}; }, 1'000'000);
  v1::Event event;
  for (int step = 1; step <= 1'000'000; ++step) {
    event.mutable_step()->set_step(step);
    event.mutable_step()->set_loss(1.0 / step);
    view.Show(event);
  }
  view.Finish();
  EXPECT_EQ(std::ranges::count(out.str(), '\n'), 7);
  EXPECT_THAT(out.str(), testing::HasSubstr("1000000/1000000"));
}

TEST(LossCurve, FallsOnALogScaleAndForgetsUndoneSteps) {
  LossCurve curve;
  for (int step = 1; step <= 8; ++step) curve.Add(step, step <= 4 ? 256 >> step : 1e9);
  for (int step = 5; step <= 8; ++step) curve.Add(step, 256 >> step);
  curve.Add(9, NAN);
  EXPECT_THAT(curve.Lines(40, 2), testing::ElementsAre("      128 ┤⠑⢄  ", "        1 ┤  ⠑⢄"));
}

TEST(LossCurve, DrawsAFlatLossAndNothingWithoutRoom) {
  LossCurve curve;
  curve.Add(1, -2);
  EXPECT_THAT(curve.Lines(40, 2), testing::IsEmpty());
  curve.Add(std::numeric_limits<int>::max(), -2);
  EXPECT_THAT(curve.Lines(40, 2), testing::ElementsAre("       -2 ┤ ", "       -2 ┤⠉"));
  EXPECT_THAT(curve.Lines(15, 2), testing::IsEmpty());
}

}  // namespace
}  // namespace vtrain::vtctl
