#include "worker/engine/trainer.h"

#include <atomic>
#include <limits>
#include <mutex>

#include <absl/strings/str_split.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/support/failing_file_system.h"
#include "tests/support/fake_device.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/tiny_job.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

struct Recorder final : report::EventSink {
  void Emit(v1::Event event) override {
    const std::scoped_lock lock(mutex);
    if (event.has_step()) last_step = event.step().step();
    events.push_back(std::move(event));
  }
  std::mutex mutex;
  std::atomic<int> last_step = 0;
  std::vector<v1::Event> events;
};

// Makes some of a recipe's losses NaN, counting them from 1.
class Spoiler final : public Recipe {
 public:
  Spoiler(Recipe& inner, std::set<int> spoiled) : inner_(inner), spoiled_(std::move(spoiled)) {}

  Loss ComputeLoss(const LossInputs& inputs) override {
    Loss loss = inner_.ComputeLoss(inputs);
    if (spoiled_.contains(++losses_)) loss.value = loss.value * std::nan("");
    return loss;
  }

  std::vector<Part> Parts() override { return inner_.Parts(); }
  absl::Status CheckWeights() override { return inner_.CheckWeights(); }
  absl::StatusOr<PartWeights> InitialWeights(const Cancelled& cancelled) override {
    return inner_.InitialWeights(cancelled);
  }
  std::vector<Phase> Phases(int64_t step) const override { return inner_.Phases(step); }
  std::map<std::string, int64_t> Counts(const data::Batch& batch) const override {
    return inner_.Counts(batch);
  }
  std::vector<Score> Scores() const override { return inner_.Scores(); }
  Evaluation Evaluate(const data::Batch& batch, RandomKey key) override {
    return inner_.Evaluate(batch, key);
  }
  absl::Status Export(FileSystem& files, const fs::path& folder,
                      const ExportInputs& inputs) override {
    return inner_.Export(files, folder, inputs);
  }

 private:
  Recipe& inner_;
  std::set<int> spoiled_;
  int losses_ = 0;
};

class TrainerTest : public testing::Test {
 protected:
  struct Options {
    int ranks = 2;
    at::Device device = at::kCPU;
    // The last rank asks to stop from its nth check on, not counting those while indexing.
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
      const test::RecipeFromFile job(spec_file_, overrides_);
      Spoiler recipe(*job.recipe, spoiled_losses_);
      Recorder others;
      int checks = 0;
      const bool leads = group.rank() == 0;
      const auto stop = [&] {
        if (report::CurrentStatus().activity() == v1::ACTIVITY_INDEXING) return false;
        return group.rank() + 1 == group.size() && ++checks >= options.stop_at_check;
      };
      const absl::Status status =
          Train({job.spec, recipe, group, leads ? &attempt : nullptr, attempt.files(),
                 leads ? sink_ : others, stop, [] { return false; }, VT_PROGRAMS});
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
      for (const char* varying :
           {"step_seconds", "data_wait_seconds", "forward_seconds", "backward_seconds",
            "communication_seconds", "update_seconds", "clips_per_second", "peak_memory_bytes"}) {
        record.erase(varying);
      }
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
  std::vector<std::string> overrides_;
  std::set<int> spoiled_losses_;
};

TEST_F(TrainerTest, StoppingAnywhereAndResumingChangesNoBit) {
  overrides_ = {"train.parallel=fsdp", "ema.decay=0.9"};
  const std::vector<std::string> unbroken = UnbrokenOutcome(2);
  EXPECT_EQ(unbroken.size(), 6 + 3 + 2);
  // The last rank looks once in each step, and twice in each of the three evaluations.
  for (int check = 1; check <= 12; ++check) {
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

TEST_F(TrainerTest, ASlowDiskDelaysNoStepAndChangesNoCheckpoint) {
  // Writes no tensor of the checkpoint of step 2 until step 4 is done.
  struct SlowDisk final : FileSystem {
    explicit SlowDisk(const Recorder& recorder) : sink(recorder) {}
    absl::StatusOr<std::unique_ptr<WritableFile>> Open(const fs::path& path, Mode mode) override {
      while (path.extension() == ".safetensors" && sink.last_step < 4) std::this_thread::yield();
      return FileSystem::Open(path, mode);
    }
    const Recorder& sink;
  };
  overrides_ = {"checkpoint.keep=0"};
  ASSERT_TRUE(absl::IsCancelled(Run({.ranks = 1, .stop_at_check = 5})));
  const std::string at_rest = Must(ReadFile(run_.Checkpoint(2) / "manifest.json"));
  fs::remove_all(run_.root());
  SlowDisk disk(sink_);
  ASSERT_OK(Run({1}, &disk));
  EXPECT_EQ(Must(ReadFile(run_.Checkpoint(2) / "manifest.json")), at_rest);
}

TEST_F(TrainerTest, BadStepsAreSkippedAndThenRolledBackPast) {
  overrides_ = {"train.micro_batches=1", "train.max_skipped_steps=2"};
  spoiled_losses_ = {1, 4, 5};
  ASSERT_OK(Run({1}));
  std::vector<int> steps;
  std::string notices;
  for (const v1::Event& event : sink_.events) {
    if (event.has_step()) steps.push_back(event.step().step());
    notices += event.notice().message();
  }
  EXPECT_THAT(steps, testing::ElementsAre(1, 2, 3, 4, 5, 3, 4, 5, 6));
  EXPECT_THAT(notices,
              testing::ContainsRegex("step 1 was skipped.*a.mp4 from frame.*step-00000002"));
  EXPECT_EQ(Outcome().size(), 6 + 3 + 2);
  const checkpoint::Snapshot last = Must(checkpoint::Load(run_.Checkpoint(6)));
  EXPECT_EQ(last.data_position, 9);
  EXPECT_EQ(last.parts.at("autoencoder").updates, 5);
}

TEST_F(TrainerTest, GoodStepsOfADiscriminatorDoNotHideTheAutoencodersBadOnes) {
  overrides_ = {"train.micro_batches=1", "train.max_skipped_steps=2", "eval.every=0",
                "autoencoder.discriminator={layers: 2, width: 2, updates: alternating}"};
  spoiled_losses_ = {3, 5};
  ASSERT_OK(Run({1}));
  std::vector<int> steps;
  for (const v1::Event& event : sink_.events) {
    if (event.has_step()) steps.push_back(event.step().step());
  }
  EXPECT_THAT(steps, testing::ElementsAre(1, 2, 3, 4, 5, 3, 4, 5, 6));
}

TEST_F(TrainerTest, NoRunSavesStopsOrEndsOnASkippedStep) {
  overrides_ = {"train.micro_batches=1", "checkpoint.keep=0", "eval.every=0"};
  spoiled_losses_ = {2, 3};
  ASSERT_TRUE(absl::IsCancelled(Run({.ranks = 1, .stop_at_check = 5})));
  EXPECT_THAT(Must(run_.CheckpointSteps()), testing::ElementsAre(4));
  spoiled_losses_ = {2};
  ASSERT_OK(Run({1}));
  EXPECT_EQ(Must(checkpoint::Load(run_.Checkpoint(6))).data_position, 8);
}

TEST_F(TrainerTest, WeightsThatOverflowNeverReachACheckpoint) {
  overrides_ = {"optimizer.lr=1e300", "checkpoint.every=1"};
  EXPECT_TRUE(FailsWith(Run({1}), "step 1 was not saved, because the weights"));
  EXPECT_THAT(Must(run_.CheckpointSteps()), testing::IsEmpty());
}

TEST_F(TrainerTest, VideosAddedDuringARunDoNotChangeIt) {
  const std::string weights = UnbrokenOutcome(1).back();
  ASSERT_TRUE(absl::IsCancelled(Run({.ranks = 1, .stop_at_check = 5})));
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
  overrides_ = {"train.parallel=fsdp", "ema.decay=0.5", "optimizer.offload=true"};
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
