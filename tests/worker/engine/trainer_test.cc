#include "worker/engine/trainer.h"

#include <limits>

#include <absl/strings/str_split.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/support/failing_file_system.h"
#include "tests/support/fake_device.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/tiny_job.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

struct Recorder final : report::EventSink {
  void Emit(v1::Event event) override { events.push_back(std::move(event)); }
  std::vector<v1::Event> events;
};

class TrainerTest : public testing::Test {
 protected:
  struct Options {
    int ranks = 2;
    at::Device device = at::kCPU;
    // The last rank asks to stop from its nth check on.
    int stop_at_check = std::numeric_limits<int>::max();
  };

  TrainerTest() { test::MakeVideo(folder_.path() / "clips/a.mp4", 17); }

  // Rank 0's result.
  absl::Status Run(const Options& options, FileSystem* disk = nullptr) {
    FileSystem real;
    VT_ASSIGN_OR_RETURN(const checkpoint::Attempt attempt,
                        checkpoint::Attempt::Claim(disk != nullptr ? *disk : real, run_));
    absl::Status result;
    test::RunRanksStrictly(options.ranks, options.device, [&](const parallel::Group& group) {
      const test::RecipeFromFile job(spec_file_);
      Recorder others;
      int checks = 0;
      const bool leads = group.rank() == 0;
      const auto stop = [&] {
        return group.rank() + 1 == group.size() && ++checks >= options.stop_at_check;
      };
      const absl::Status status = Train(
          {job.spec, *job.recipe, group, leads ? &attempt : nullptr, leads ? sink_ : others, stop});
      if (leads) result = status;
    });
    return result;
  }

  // All that a run leaves, but for timings.
  std::vector<std::string> Outcome() const {
    std::vector<std::string> outcome;
    const std::string metrics = Must(ReadFile(run_.root() / "metrics.jsonl"));
    for (const std::string_view line : absl::StrSplit(metrics, '\n', absl::SkipEmpty())) {
      nlohmann::json record = nlohmann::json::parse(line);
      record.erase("step_seconds");
      record.erase("data_wait_seconds");
      outcome.push_back(record.dump());
    }
    // The manifest has the checksums of the weights and of the optimiser's state.
    outcome.push_back(Must(ReadFile(run_.Checkpoint(6) / "manifest.json")));
    const std::string model =
        Must(ReadFile(run_.root() / "final/diffusion_pytorch_model.safetensors"));
    outcome.push_back(std::to_string(std::hash<std::string>()(model)));
    return outcome;
  }

  std::vector<std::string> UnbrokenOutcome(int ranks) {
    CHECK_OK(Run({ranks}));
    std::vector<std::string> outcome = Outcome();
    fs::remove_all(run_.root());
    return outcome;
  }

  test::TemporaryFolder folder_;
  fs::path spec_file_ = test::WriteTinyJob(folder_.path());
  checkpoint::RunFolder run_{folder_.path() / "run"};
  Recorder sink_;
};

TEST_F(TrainerTest, StoppingAnywhereAndResumingChangesNoBit) {
  const std::vector<std::string> unbroken = UnbrokenOutcome(2);
  EXPECT_EQ(unbroken.size(), 6 + 3 + 2);
  // The last rank looks once in each step, and once in each of the three evaluations.
  for (int check = 1; check <= 9; ++check) {
    fs::remove_all(run_.root());
    ASSERT_TRUE(absl::IsCancelled(Run({.stop_at_check = check}))) << check;
    ASSERT_OK(Run({}));
    EXPECT_EQ(Outcome(), unbroken) << check;
  }
}

TEST_F(TrainerTest, AFullDiskIsReportedAndLosesOnlyUnsavedSteps) {
  const std::vector<std::string> unbroken = UnbrokenOutcome(1);
  int failures = 0;
  // Each try resumes the one before, and gets a little further.
  for (int operations = 5;; operations += 61, ++failures) {
    test::FailingFileSystem disk;
    disk.FailAfter(operations);
    const absl::Status status = Run({1}, &disk);
    if (status.ok()) break;
    ASSERT_TRUE(FailsWith(status, "No space left"));
  }
  EXPECT_GT(failures, 5);
  EXPECT_EQ(Outcome(), unbroken);
}

TEST_F(TrainerTest, VideosAddedDuringARunDoNotChangeIt) {
  const std::string weights = UnbrokenOutcome(1).back();
  ASSERT_TRUE(absl::IsCancelled(Run({.ranks = 1, .stop_at_check = 7})));
  ASSERT_TRUE(Exists(run_.Checkpoint(2)));
  test::MakeVideo(folder_.path() / "clips/0.mp4", 9, "-vf negate");
  ASSERT_OK(Run({1}));
  EXPECT_EQ(Outcome().back(), weights);
}

TEST_F(TrainerTest, RunningAFinishedJobAgainChangesNothing) {
  ASSERT_OK(Run({}));
  const std::vector<std::string> first = Outcome();
  const auto written = fs::last_write_time(run_.root() / "final/config.json");
  ASSERT_OK(Run({}));
  EXPECT_EQ(Outcome(), first);
  EXPECT_EQ(fs::last_write_time(run_.root() / "final/config.json"), written);
  EXPECT_TRUE(sink_.events.back().has_model_exported());
}

TEST_F(TrainerTest, TheWholeLoopRunsOnAnotherDevice) {
  const nlohmann::json on_cpu = nlohmann::json::parse(UnbrokenOutcome(1)[8]);
  ASSERT_TRUE(absl::IsCancelled(Run({.device = test::FakeDevice(), .stop_at_check = 4})));
  ASSERT_OK(Run({.device = test::FakeDevice()}));
  const nlohmann::json on_device = nlohmann::json::parse(Outcome()[8]);
  EXPECT_EQ(on_device["val/clips"], 3);
  EXPECT_NEAR(on_device["val/psnr"].get<double>(), on_cpu["val/psnr"].get<double>(), 1e-3);
  EXPECT_TRUE(Exists(run_.root() / "samples/step-00000006.mp4"));
}

}  // namespace
}  // namespace vtrain::engine
