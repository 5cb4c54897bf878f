#include "worker/data/loader.h"

#include <atomic>
#include <stdexcept>

#include <gtest/gtest.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/tiny_job.h"

namespace vtrain::data {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;

class LoaderTest : public testing::Test {
 protected:
  static constexpr int kMicroBatches = 4;

  LoaderTest() {
    test::MakeVideo(root_ / "a.mp4", 30, "-g 8");
    test::MakeVideo(root_ / "b.mkv", 22, "-vf negate");
    for (const char* name : {"a.mp4", "b.mkv"}) {
      const dataset::Sample sample{{.path = root_ / name}};
      catalog_.Add(sample, {Must(decoders_.Probe(sample.media))});
    }
    Plan({});
  }

  void Plan(std::vector<std::string> overrides) {
    overrides.emplace_back("data.batch_size=2");
    spec_ = Must(spec::Resolve(Must(spec::Load(test::WriteTinyJob(root_), overrides)).spec));
    planner_ = Must(dataset::Planner::Create(spec_, catalog_.items()));
  }

  // The pixels of some steps, in order, collected from all ranks.
  absl::StatusOr<std::vector<std::string>> Load(LoaderOptions options, int64_t cache_bytes = 0) {
    options.micro_batches = kMicroBatches;
    std::vector<std::string> pixels(options.steps * kMicroBatches);
    for (options.rank = 0; options.rank < options.ranks; ++options.rank) {
      ClipReader reader(catalog_, decoders_, cache_bytes);
      BadFiles bad_files(2, spec_.data().max_bad_share());
      Loader loader(*planner_, reader, bad_files, options);
      for (int64_t number = options.rank; number < std::ssize(pixels);) {
        const absl::StatusOr<Loader::Step> step = loader.Next();
        if (!step.ok()) return step.status();
        for (const auto& replacement : step->replaced) replaced_.push_back(replacement.text);
        for (const Batch& batch : step->batches) {
          const at::Tensor& video = batch.at("video");
          pixels[std::exchange(number, number + options.ranks)].assign(
              static_cast<const char*>(video.const_data_ptr()), video.nbytes());
        }
      }
    }
    return pixels;
  }

  test::TemporaryFolder folder_;
  fs::path root_ = folder_.path();
  media::DecoderPool decoders_{{VT_PROGRAMS}};
  dataset::Catalog catalog_;
  v1::JobSpec spec_;
  std::unique_ptr<dataset::Planner> planner_;
  std::vector<std::string> replaced_;
};

TEST_F(LoaderTest, StepsDoNotDependOnRanksThreadsCacheOrResuming) {
  for (const char* setting : {"data.crop=center", "data.crop=random", "data.fps=10",
                              "data.max_frame_stride=3", "data.min_frames=1"}) {
    SCOPED_TRACE(setting);
    Plan({setting});
    const std::vector<std::string> expected = Must(Load({.steps = 3}));
    EXPECT_TRUE(expected[0] != expected[1]);
    for (const int64_t cache_bytes : {10'000, 1 << 20}) {
      EXPECT_TRUE(Must(Load({.steps = 3, .ranks = 2, .prefetch = {3, 5}}, cache_bytes)) ==
                  expected);
    }
    EXPECT_TRUE(Must(Load({.position = planner_->After(0), .steps = 2, .ranks = 4})) ==
                std::vector(expected.begin() + kMicroBatches, expected.end()));
  }
  EXPECT_THAT(replaced_, testing::IsEmpty());
}

TEST_F(LoaderTest, AClipThatFailsGetsTheSameSubstituteOnAnyRank) {
  fs::remove(root_ / "a.mp4");
  EXPECT_TRUE(Must(Load({.steps = 2})) == Must(Load({.steps = 2, .ranks = 2}, 1 << 20)));
  EXPECT_THAT(replaced_, testing::Contains(testing::HasSubstr("a.mp4 from frame")));
}

TEST_F(LoaderTest, AShorterVideoIsStretchedWhenNoSoundOneFillsTheShape) {
  Plan({"data.clip.frames=29", "data.min_frames=21", "data.length_step=8"});
  fs::remove(root_ / "a.mp4");
  EXPECT_TRUE(Must(Load({.steps = 4})) == Must(Load({.steps = 4, .ranks = 2}, 1 << 20)));
}

TEST_F(LoaderTest, GivesUpPastTheShareOfBadFilesOrWhenNothingCanBeRead) {
  for (const char* name : {"a.mp4", "b.mkv"}) fs::remove(root_ / name);
  EXPECT_TRUE(FailsWith(Load({.steps = 1}), "data.max_bad_share: 2 of 2 files cannot be read"));
  Plan({"data.max_bad_share=1"});
  EXPECT_TRUE(FailsWith(Load({.steps = 1}), "32 clips in a row could not be read"));
}

TEST(Prefetcher, WorksAheadByABoundedAmountAndPassesOnExceptions) {
  std::atomic<int64_t> made = 0;
  Prefetcher<int64_t> squares(100, {.threads = 2, .ahead = 3}, [&](int64_t i) {
    ++made;
    if (i == 1) throw std::runtime_error("one");
    return i * i;
  });
  while (made < 3) std::this_thread::yield();
  EXPECT_EQ(squares.Next(), 0);
  EXPECT_THROW(squares.Next(), std::runtime_error);
  EXPECT_EQ(squares.Next(), 4);
  EXPECT_LE(made, 6);
}

}  // namespace
}  // namespace vtrain::data
