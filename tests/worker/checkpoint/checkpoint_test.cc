#include "worker/checkpoint/checkpoint.h"

#include <gtest/gtest.h>

#include "tests/support/failing_file_system.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;

Snapshot At(int64_t step) {
  return {step, 10 * step, {{"net", {step, {{"weights", {{"w", at::full({2, 3}, step)}}}}}}}};
}

class CheckpointTest : public testing::Test {
 protected:
  Attempt Claim() { return Must(Attempt::Claim(disk_, run_)); }

  void SaveSteps(std::initializer_list<int64_t> steps) {
    const Attempt attempt = Claim();
    for (const int64_t step : steps) ASSERT_OK(Save(attempt, At(step)));
  }

  absl::StatusOr<int64_t> Resume() {
    VT_ASSIGN_OR_RETURN(const int64_t step, NewestIntact(Claim(), [&](const std::string& warning) {
                          warnings_.push_back(warning);
                        }));
    const Snapshot loaded = Must(Load(run_.Checkpoint(step)));
    EXPECT_EQ(loaded.data_position, 10 * step);
    EXPECT_EQ(loaded.parts.at("net").updates, step);
    EXPECT_TRUE(loaded.parts.at("net").tensors.at("weights").at("w").equal(at::full({2, 3}, step)));
    return step;
  }

  fs::path Weights(int64_t step) const { return run_.Checkpoint(step) / "net.weights.safetensors"; }

  test::TemporaryFolder folder_;
  FileSystem disk_;
  RunFolder run_{folder_.path() / "run"};
  std::vector<std::string> warnings_;
};

TEST_F(CheckpointTest, DyingAtAnyFileOperationLeavesAWholeCheckpoint) {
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
      saved = Save(attempt, At(2));
      announced = saved.ok();
      if (announced) EXPECT_FALSE(failing.AtRisk(run_.Checkpoint(2)));
      if (announced) saved = Prune(attempt, 1);
    }
    EXPECT_FALSE(failing.published_unsynced());
    EXPECT_GE(Must(Resume()), announced ? 2 : 1);
  }
  EXPECT_GT(operations, 10);
  EXPECT_THAT(warnings_, ElementsAre());
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(2));
}

TEST_F(CheckpointTest, AnyChangedByteSendsTheRunToTheCheckpointBefore) {
  SaveSteps({1, 2});
  const fs::path aside = run_.root() / "checkpoints/damaged-step-00000002";
  for (const fs::path& file : {Weights(2), run_.Checkpoint(2) / "manifest.json"}) {
    const std::string intact = Must(ReadFile(file));
    for (size_t i = 0; i < intact.size(); i += 7) {
      std::string bytes = intact;
      bytes[i] ^= 1;
      ASSERT_OK(disk_.WriteFile(file, bytes));
      ASSERT_EQ(Must(Resume()), 1) << file << " byte " << i;
      fs::rename(aside, run_.Checkpoint(2));
    }
    ASSERT_OK(disk_.WriteFile(file, intact));
  }
  EXPECT_THAT(warnings_.front(), testing::HasSubstr("net.weights.safetensors fails its checksum"));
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
  EXPECT_FALSE(Save(stale, At(3)).ok());
  EXPECT_FALSE(Prune(stale, 1).ok());
  EXPECT_FALSE(stale.SetAside(run_.Checkpoint(1), "aside").ok());
  EXPECT_THAT(Must(run_.CheckpointSteps()), ElementsAre(1, 2));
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
