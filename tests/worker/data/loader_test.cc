#include "worker/data/loader.h"

#include <atomic>
#include <stdexcept>

#include <gtest/gtest.h>

#include "common/file_system.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::data {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::MakeVideo;
using test::Must;
using testing::HasSubstr;

constexpr ClipShape kShape{5, {16, 24}};

class LoaderTest : public testing::Test {
 protected:
  LoaderTest() {
    MakeVideo(root_ / "a.mp4", 30, "-g 8");
    MakeVideo(root_ / "deep/caf\xe9.MKV", 12, "-vf negate -f matroska");
  }

  // The micro-batches of some steps, in order, collected from all ranks.
  static at::Tensor Load(const Catalog& catalog, LoaderOptions options, int64_t cache_bytes,
                         std::vector<std::string>* replaced = nullptr) {
    options.batch_size = 2;
    options.micro_batches = 4;
    const Planner planner(catalog, kShape.frames, RandomKey(1));
    std::vector<at::Tensor> batches(options.steps * options.micro_batches);
    for (options.rank = 0; options.rank < options.ranks; ++options.rank) {
      ClipReader reader(catalog, kShape, cache_bytes);
      Loader loader(planner, reader, options);
      for (int64_t number = options.rank; number < std::ssize(batches);) {
        const Loader::Step step = Must(loader.Next());
        if (replaced != nullptr && !step.replaced.empty()) *replaced = step.replaced;
        for (const Batch& batch : step.batches) {
          batches[std::exchange(number, number + options.ranks)] = batch.at("video");
        }
      }
    }
    return at::stack(batches);
  }

  Catalog Index() const { return Must(IndexSource(root_, {.min_frames = kShape.frames})); }

  test::TemporaryFolder folder_;
  fs::path root_ = folder_.path();
};

TEST_F(LoaderTest, TheIndexNamesWhatItLeavesOut) {
  MakeVideo(root_ / "short.mp4", 2);
  for (const char* name : {"broken.mp4", "._a.mp4", "a.txt"}) {
    ASSERT_OK(FileSystem().WriteFile(root_ / name, "text"));
  }
  fs::create_directory_symlink(root_, root_ / "deep/loop");
  const Catalog catalog = Must(Catalog::FromJson(Index().ToJson()));
  ASSERT_EQ(catalog.videos.size(), 2);
  EXPECT_EQ(catalog.videos[1].path, root_ / "deep/caf\xe9.MKV");
  EXPECT_EQ(catalog.videos[1].frames, 12);
  EXPECT_THAT(catalog.left_out,
              testing::ElementsAre(HasSubstr("broken.mp4: cannot open it"),
                                   HasSubstr("short.mp4: it has 2 frames, and a clip needs 5")));
}

TEST_F(LoaderTest, ASourceWithoutAUsableVideoIsAnError) {
  fs::create_directory(root_ / "empty");
  EXPECT_TRUE(FailsWith(IndexSource(root_ / "missing", {}), "missing does not exist"));
  EXPECT_TRUE(FailsWith(IndexSource(root_ / "empty", {}), "empty holds no videos"));
  EXPECT_TRUE(FailsWith(IndexSource(root_, {.min_frames = 99}), "no usable video among 2 files"));
}

TEST_F(LoaderTest, StepsDoNotDependOnRanksThreadsCacheOrResuming) {
  const Catalog catalog = Index();
  const at::Tensor expected = Load(catalog, {.steps = 3}, 0);
  EXPECT_FALSE(expected[0].equal(expected[1]));
  EXPECT_TRUE(Load(catalog, {.steps = 3, .ranks = 2, .threads = 3}, 1 << 20).equal(expected));
  EXPECT_TRUE(
      Load(catalog, {.position = 8, .steps = 2, .ranks = 4}, 0).equal(expected.slice(0, 4)));
}

TEST_F(LoaderTest, AClipThatFailsGetsTheSameSubstituteOnAnyRank) {
  const Catalog catalog = Index();
  fs::remove(root_ / "a.mp4");
  std::vector<std::string> replaced;
  EXPECT_TRUE(Load(catalog, {.steps = 2}, 0, &replaced)
                  .equal(Load(catalog, {.steps = 2, .ranks = 2}, 1 << 20)));
  EXPECT_THAT(replaced, testing::Contains(HasSubstr("a.mp4 from frame")));
}

TEST_F(LoaderTest, GivesUpWhenNothingCanBeRead) {
  const Catalog catalog = Index();
  fs::remove_all(root_);
  const Planner planner(catalog, kShape.frames, RandomKey(1));
  ClipReader reader(catalog, kShape, 0);
  EXPECT_TRUE(FailsWith(Loader(planner, reader, {.steps = 1}).Next(), "No such file"));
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
