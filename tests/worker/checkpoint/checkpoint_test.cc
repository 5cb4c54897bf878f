#include "worker/checkpoint/checkpoint.h"

#include <absl/strings/str_format.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <xxhash.h>

#include "tests/support/failing_file_system.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;

at::Tensor WeightAt(int64_t step) { return at::arange(6, at::kFloat) + step; }

// As two ranks do it, each with a slice of one weight.
absl::Status Save(const Attempt& attempt, int64_t step) {
  Snapshot snapshot{step, 10 * step, {}, {{"net", {step, {{"w", {2, 3}}}}}}, "spec"};
  for (const int shard : {1, 0}) {
    const int64_t begin = 4 * shard;
    snapshot.parts["net"].tensors["weights"] = {
        {SliceName("w", begin), WeightAt(step).slice(0, begin, begin + 4)}};
    VT_RETURN_IF_ERROR(
        WriteShard(attempt.files(), attempt.run().Staging(attempt.number()), snapshot, {shard, 2}));
  }
  return Commit(attempt, snapshot, 2, [] { return true; });
}

class CheckpointTest : public testing::Test {
 protected:
  Attempt Claim() { return Must(Attempt::Claim(disk_, run_)); }

  void SaveSteps(std::initializer_list<int64_t> steps) {
    const Attempt attempt = Claim();
    for (const int64_t step : steps) ASSERT_OK(Save(attempt, step));
  }

  absl::StatusOr<int64_t> Resume() {
    VT_ASSIGN_OR_RETURN(const int64_t step, NewestIntact(Claim(), [&](const std::string& warning) {
                          warnings_.push_back(warning);
                        }));
    const Snapshot loaded = Must(Load(run_.Checkpoint(step)));
    EXPECT_EQ(loaded.data_position, 10 * step);
    EXPECT_EQ(loaded.parts.at("net").updates, step);
    EXPECT_TRUE(Must(loaded.parts.at("net").Assemble("weights"))
                    .at("w")
                    .equal(WeightAt(step).view({2, 3})));
    return step;
  }

  fs::path Weights(int64_t step) const {
    return run_.Checkpoint(step) / "net.weights.00001.safetensors";
  }

  test::TemporaryFolder folder_;
  FileSystem disk_;
  RunFolder run_{folder_.path() / "run"};
  std::vector<std::string> warnings_;
};

TEST_F(CheckpointTest, SlicesAreAssembledInAMappedFileThatLeavesNoName) {
  SaveSteps({1});
  const Snapshot::Part part = Must(Load(run_.Checkpoint(1))).parts.at("net");
  const fs::path scratch = folder_.path() / "scratch";
  const NamedTensors whole = Must(part.AssembleOnDisk("weights", disk_, scratch));
  EXPECT_TRUE(whole.at("w").equal(WeightAt(1).view({2, 3})));
  EXPECT_THAT(Must(ReadFile("/proc/self/maps")), testing::HasSubstr("/scratch (deleted)"));
  EXPECT_FALSE(Exists(scratch));
  EXPECT_TRUE(test::FailsWith(part.AssembleOnDisk("ema", disk_, scratch), "no ema tensors"));
  EXPECT_FALSE(Exists(scratch));
}

TEST_F(CheckpointTest, APowerCutAtAnyFileOperationLeavesEveryAnnouncedCheckpoint) {
  for (const bool undo_renames : {false, true}) {
    absl::Status saved = absl::UnknownError("");
    int operations = 0;
    for (; !saved.ok(); ++operations) {
      fs::remove_all(run_.root());
      SaveSteps({1});
      test::FailingFileSystem failing;
      bool announced = false;
      {
        const Attempt attempt = Must(Attempt::Claim(failing, run_));
        failing.FailAfter(operations);
        saved = Save(attempt, 2);
        announced = saved.ok();
        if (announced) saved = Prune(attempt, 1);
      }
      failing.CutPower(undo_renames);
      EXPECT_GE(Must(Resume()), announced ? 2 : 1) << operations;
    }
    EXPECT_GT(operations, 20);
    EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(2));
  }
  EXPECT_THAT(warnings_, ElementsAre());
}

TEST_F(CheckpointTest, AnyChangedByteSendsTheRunToTheCheckpointBefore) {
  SaveSteps({1, 2});
  const fs::path aside = run_.root() / "checkpoints/damaged-step-00000002";
  for (const fs::path& file :
       {Weights(2), run_.Checkpoint(2) / "spec.yaml", run_.Checkpoint(2) / "manifest.json"}) {
    const std::string intact = Must(ReadFile(file));
    for (size_t i = 0; i < intact.size(); ++i) {
      std::string bytes = intact;
      bytes[i] ^= 1;
      ASSERT_OK(disk_.WriteFile(file, bytes));
      ASSERT_EQ(Must(Resume()), 1) << file << " byte " << i;
      fs::rename(aside, run_.Checkpoint(2));
    }
    ASSERT_OK(disk_.WriteFile(file, intact));
  }
  EXPECT_THAT(warnings_.front(),
              testing::HasSubstr("net.weights.00001.safetensors fails its checksum"));
}

TEST_F(CheckpointTest, AShortOrMissingFileDoesToo) {
  SaveSteps({1, 2, 3});
  fs::resize_file(Weights(3), 20);
  fs::remove(Weights(2));
  EXPECT_EQ(Must(Resume()), 1);
  EXPECT_EQ(warnings_.size(), 2);
}

TEST_F(CheckpointTest, WithAllDamagedItRefusesAndTouchesNothing) {
  SaveSteps({1});
  fs::resize_file(Weights(1), 20);
  EXPECT_TRUE(FailsWith(Resume(), "every checkpoint is damaged"));
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(1));
}

TEST_F(CheckpointTest, PruningKeepsTheNewestAndUsersOwnFolders) {
  SaveSteps({1, 2, 3, 4});
  fs::rename(run_.Checkpoint(1), run_.Checkpoint(1).string() + "-best");
  ASSERT_OK(Prune(Claim(), 0));
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(2, 3, 4));
  ASSERT_OK(Prune(Claim(), 2));
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(3, 4));
  EXPECT_TRUE(Exists(run_.Checkpoint(1).string() + "-best"));
}

TEST_F(CheckpointTest, ANewerFormatIsRefusedAndLeftAlone) {
  SaveSteps({1, 2});
  const fs::path path = run_.Checkpoint(2) / "manifest.json";
  nlohmann::json manifest = nlohmann::json::parse(Must(ReadFile(path)));
  manifest.erase("xxh3");
  manifest["format_version"] = 2;
  const std::string text = manifest.dump();
  manifest["xxh3"] = absl::StrFormat("%016x", XXH3_64bits(text.data(), text.size()));
  ASSERT_OK(disk_.WriteFile(path, manifest.dump()));
  EXPECT_TRUE(FailsWith(Resume(), "was written by a newer vtrain"));
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(1, 2));
}

TEST_F(CheckpointTest, OneAttemptHoldsTheFolder) {
  const Attempt first = Claim();
  EXPECT_TRUE(FailsWith(Attempt::Claim(disk_, run_), "is in use by a running job"));
  EXPECT_TRUE(FailsWith(run_.CheckIdle(), "is in use"));
}

TEST_F(CheckpointTest, AStaleAttemptCanNeitherCommitNorPrune) {
  SaveSteps({1, 2});
  const Attempt stale = Claim();
  fs::remove(run_.root() / "attempts/.lock");  // As if locks did not reach its machine.
  EXPECT_EQ(Claim().number(), 3);
  EXPECT_FALSE(Save(stale, 3).ok());
  EXPECT_FALSE(Prune(stale, 1).ok());
  EXPECT_FALSE(stale.SetAside(run_.Checkpoint(1), "aside").ok());
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(1, 2));
}

TEST_F(CheckpointTest, OnlyALaterAttemptOfTheSameJobTakesOverAndThenHoldsTheFolder) {
  std::optional<Attempt> stale = Must(Attempt::Claim(disk_, run_, {"job-a", 2}));
  for (const Claimant& other : {Claimant{}, {"job-b", 3}, {"job", 3}, {"job-a", 2}, {"job-a", 1}}) {
    EXPECT_TRUE(FailsWith(Attempt::Claim(disk_, run_, other), "is in use"));
  }
  const Attempt next = Must(Attempt::Claim(disk_, run_, {"job-a", 3}));
  EXPECT_FALSE(Save(*stale, 1).ok());
  stale.reset();
  EXPECT_TRUE(FailsWith(Attempt::Claim(disk_, run_, {"job-b", 4}), "is in use"));
  ASSERT_OK(Save(next, 2));
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(2));
}

TEST_F(CheckpointTest, AHolderThatNamesNoJobIsNotTakenOver) {
  ASSERT_OK(Attempt::Claim(disk_, run_, {"job-a", 1}).status());
  const Attempt nameless = Claim();
  EXPECT_TRUE(FailsWith(Attempt::Claim(disk_, run_, {"job-a", 2}), "is in use"));
}

TEST_F(CheckpointTest, RefusesAFolderThatHoldsSomethingElse) {
  ASSERT_OK(run_.CheckUsable());
  ASSERT_OK(disk_.WriteFile(folder_.path() / "thesis.tex", ""));
  EXPECT_TRUE(FailsWith(RunFolder(folder_.path()).CheckUsable(), "thesis.tex) but no vtrain run"));
  EXPECT_TRUE(FailsWith(RunFolder(folder_.path() / "thesis.tex/x").CheckUsable(), "is a file"));
  Claim();
  fs::create_directory(run_.root() / "final");
  EXPECT_TRUE(FailsWith(run_.CheckUsable(), "a trained model but no checkpoint"));
}

}  // namespace
}  // namespace vtrain::checkpoint
