#include "tests/worker/engine/encoded_run.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;
using test::Must;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

class GenerationTest : public test::EncodedRun {
 protected:
  GenerationTest() {
    script_.inputs.prompts = {
        {"a", "", 5, {16, 24}}, {"bb", "", 2, {7, 9}}, {"ccc", "", 3, {20, 512}}};
    overrides_.insert(overrides_.end(), {"train.parallel=fsdp", "ema.decay=0.5"});
  }

  // Leaves the run folder as a process that is killed in the videos of this step does.
  void DieAt(int step) {
    const fs::path copy = root_ / "as-killed";
    script_.on_generate = [&](int64_t /*video*/) {
      if (!Exists(copy) && (step == 0 || Exists(run_.Checkpoint(step)))) {
        fs::copy(run_.root(), copy, fs::copy_options::recursive);
      }
      return absl::OkStatus();
    };
    ASSERT_OK(Resume());
    script_.on_generate = nullptr;
    fs::remove_all(run_.root());
    fs::rename(copy, run_.root());
  }

  int CountVideosOfAResume(int ranks = 1) {
    std::atomic<int> videos = 0;
    script_.on_generate = [&](int64_t /*video*/) {
      ++videos;
      return absl::OkStatus();
    };
    CHECK_OK(Resume(ranks));
    script_.on_generate = nullptr;
    return videos;
  }

  static std::string Pixels(const fs::path& file) {
    return test::Ffmpeg("-i % -fps_mode passthrough -f rawvideo -pix_fmt rgb24 -", {file});
  }
};

TEST_F(GenerationTest, VideosAreWrittenAtEveryEvaluationWithoutValidationData) {
  validates_ = false;
  ASSERT_OK(Start(2));
  const std::vector<v1::EvaluationCompleted> evaluations = Evaluations();
  ASSERT_EQ(evaluations.size(), 3);
  EXPECT_THAT(evaluations[0].metrics(), testing::IsEmpty());
  const auto& paths = evaluations[0].sample_paths();
  ASSERT_THAT(paths,
              ElementsAre(EndsWith("samples/step-00000000-video-00.mp4"), EndsWith("-video-01.mp4"),
                          EndsWith("-video-02.mp4"), EndsWith("-videos.png")));
  const std::string first = Pixels(paths[0]);
  ASSERT_EQ(first.size(), 5 * 16 * 24 * 3);
  EXPECT_NEAR(static_cast<uint8_t>(first.front()), 52, 2);
  EXPECT_NEAR(static_cast<uint8_t>(first.back()), 132, 2);
  EXPECT_EQ(Pixels(paths[1]).size(), 2 * 8 * 10 * 3);
  EXPECT_THAT(Must(ReadFile(run_.root() / "metrics.jsonl")),
              testing::StartsWith("{\"step\":0,\"val/clips\":0}\n"));
  EXPECT_FALSE(Exists(run_.root() / "evaluations"));

  const std::string board = Must(ReadFile(Must(ListFolder(run_.root() / "tensorboard")).front()));
  const size_t start = board.find("GIF89a", board.find("samples/video-02"));
  const size_t end = board.find(std::string("\0;", 2), start) + 2;
  const std::string small = Pixels(Write("small.gif", board.substr(start, end - start)));
  ASSERT_EQ(small.size(), 3 * 10 * 256 * 3);
  const at::Tensor greys = at::tensor(std::vector<uint8_t>(small.begin(), small.end()));
  EXPECT_TRUE(
      greys.view({3, -1}).to(at::kFloat).mean(1).allclose(at::tensor({54.F, 74.F, 94.F}), 0, 6));

  const std::string picture = Must(ReadFile(paths[3]));
  ASSERT_OK(Start(1));
  EXPECT_TRUE(Must(ReadFile(paths[3])) == picture);
}

TEST_F(GenerationTest, VideosShowTheEvaluatedWeights) {
  overrides_.emplace_back("optimizer.lr=0.1");
  std::set<std::string> pictures;
  for (const char* weights : {"ema.evaluated=ema", "ema.evaluated=live"}) {
    overrides_.emplace_back(weights);
    ASSERT_OK(Start());
    pictures.insert(Must(ReadFile(Evaluations().back().sample_paths(3))));
  }
  EXPECT_EQ(pictures.size(), 2);
}

TEST_F(GenerationTest, AFailedVideoIsANoticeAndChangesNoBit) {
  const std::vector<Prompt> prompts = std::exchange(script_.inputs.prompts, {});
  ASSERT_OK(Start(2));
  const std::string outcome = Outcome();
  script_.inputs.prompts = prompts;
  script_.inputs.prompts.push_back({"d", root_ / "gone.png", 1, {8, 8}});
  script_.on_generate = [](int64_t video) {
    if (video == 1) throw std::bad_alloc();
    return video == 0 ? Invalid("no luck") : absl::OkStatus();
  };
  ASSERT_OK(Start(2));
  EXPECT_EQ(Outcome(), outcome);
  for (const char* cause :
       {"video 0 failed, and training goes on: no luck", "bad_alloc", "gone.png"}) {
    EXPECT_THAT(Notices(), testing::Contains(HasSubstr(cause)).Times(3));
  }
  EXPECT_THAT(Evaluations().back().sample_paths(),
              ElementsAre(EndsWith("-video-02.mp4"), EndsWith("-videos.png")));
}

TEST_F(GenerationTest, AStopCutsItShortAndTheResumedRunMakesUpForIt) {
  std::atomic<int> begun = 0;
  script_.on_generate = [&](int64_t /*video*/) {
    if (++begun != 4) return absl::OkStatus();
    stop_ = true;
    return absl::CancelledError("stopped");
  };
  ASSERT_TRUE(absl::IsCancelled(Start(2)));
  EXPECT_EQ(begun, 3 + 2);
  EXPECT_THAT(Notices(), test::NeverSays("failed"));
  ASSERT_OK(Resume(2));
  EXPECT_EQ(Evaluations().front().step(), 3);
  EXPECT_EQ(Evaluations().front().sample_paths_size(), 4);
}

TEST_F(GenerationTest, VideosThatKilledAnAttemptCostNoStepAndAreLeftOut) {
  DieAt(3);
  EXPECT_EQ(CountVideosOfAResume(2), 3);
  EXPECT_THAT(Notices(), test::SaysOnce("videos of step 3 are left out"));
  EXPECT_EQ(Evaluations().front().step(), 3);
  EXPECT_EQ(log_->batches.size(), 3 * 4);
}

TEST_F(GenerationTest, VideosThatAlwaysKillAreGivenUpUntilTheSpecChanges) {
  DieAt(0);
  DieAt(3);
  EXPECT_EQ(CountVideosOfAResume(), 0);
  EXPECT_THAT(Notices(), test::SaysOnce("no more sample videos", "sampling.json"));
  EXPECT_TRUE(Exists(run_.root() / "final"));
  overrides_.emplace_back("ema.evaluated=live");
  EXPECT_EQ(CountVideosOfAResume(), 3);
}

TEST_F(GenerationTest, AResumeKeepsTheVideosThatAreThere) {
  ASSERT_OK(Start());
  EXPECT_EQ(CountVideosOfAResume(2), 0);
  fs::remove_all(run_.root() / "samples");
  EXPECT_EQ(CountVideosOfAResume(), 3);
  fs::remove_all(run_.Checkpoint(6));
  EXPECT_EQ(CountVideosOfAResume(), 3);
}

}  // namespace
}  // namespace vtrain::engine
