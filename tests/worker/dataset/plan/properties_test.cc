// What holds for every kind of plan, over seeded random items.
#include <algorithm>
#include <set>
#include <thread>
#include <tuple>

#include <gtest/gtest.h>

#include "common/random_key.h"
#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

std::vector<std::string> Kinds() {
  const std::string clip = kClip;
  const std::string lengths = clip + "min_frames: 3, length_step: 2, batch_size: 2, ";
  const std::string buckets =
      "bucket_config: {128px: {1: [1, 5], 5: [1, 3], 17: [[0.9, 0.3], 2]},"
      "                256px: {1: [0.5, 2], 9: [0.6, 2], 33: [0, None]}}, ";
  return {clip + "batch_size: 3, fps: 23.976, crop: random",
          clip + "frame_stride: 2, max_frame_stride: 5",
          clip + "image_ratio: 0.3, max_fps: 16",
          lengths + "max_frame_stride: 3",
          lengths + "length_order: in_turn, image_ratio: 0.6, fps: 12",
          buckets + "max_fps: 24, crop: random",
          buckets + "fps: 10"};
}

std::vector<Item> RandomItems(RandomKey seed) {
  std::vector<Item> items{Video(200)};
  const int64_t count = seed.Below(120);
  for (int64_t i = 0; i < count; ++i) {
    const auto draw = [&](const char* what, int low, int high) {
      return static_cast<int32_t>(low + seed.With(i).With(what).Below(high - low + 1));
    };
    const int32_t width = draw("width", 80, 500);
    const int32_t height = draw("height", 80, 500);
    items.push_back(draw("image", 0, 4) == 0
                        ? Image(width, height)
                        : Video(draw("frames", 1, 70), width, height, draw("fps", 8, 60)));
    items.back().source = draw("source", 0, 1);
  }
  return items;
}

std::string Text(const Clip& clip) {
  const media::Window& w = clip.window;
  return absl::StrJoin(std::tuple(clip.item, w.first_frame, w.frames, w.stride, w.fps.value(),
                                  w.size.height, w.size.width, w.crop_x, w.crop_y),
                       " ");
}

std::string StepText(const Plan& plan, int64_t position) {
  std::string text = absl::StrCat(plan.planner->After(position));
  for (int number = plan.spec.train().micro_batches() - 1; number >= 0; --number) {
    absl::StrAppend(&text, ";", Text(plan.planner->Substitute(position, number, 0, 1)));
    for (const Clip& clip : plan.planner->At(position, number).clips) {
      absl::StrAppend(&text, ",", Text(clip));
    }
  }
  return text;
}

void ExpectInsideItsVideo(const Plan& plan, const Clip& clip) {
  const Item& item = plan.items.at(clip.item);
  const media::Window& window = clip.window;
  EXPECT_GE(window.first_frame, 0);
  EXPECT_GE(window.stride, 1);
  EXPECT_LT(window.first_frame + int64_t{window.frames - 1} * window.stride,
            window.fps.numerator == 0 ? item.frames : media::FramesAt(item, window.fps));
  for (const float crop : {window.crop_x, window.crop_y}) EXPECT_TRUE(crop >= 0 && crop <= 1);
}

auto ShapeOf(const Clip& clip) {
  return std::tuple(clip.window.frames, clip.window.size.height, clip.window.size.width);
}

class Properties : public testing::TestWithParam<std::string> {
 protected:
  static constexpr int kSeeds = 8;
  static constexpr int kSteps = 120;

  static Plan Make(int seed, int workers = 1) {
    const char* const weights[] = {"1", "2", "0.4"};
    const int micro_batches = 1 + seed % 4;
    return {GetParam(),
            RandomItems(RandomKey(seed)),
            {absl::StrCat("train.seed=", seed), absl::StrCat("train.micro_batches=", micro_batches),
             absl::StrCat("resources.workers=", micro_batches % workers == 0 ? workers : 1),
             "data.train[1].path=/b", absl::StrCat("data.train[1].weight=", weights[seed % 3])}};
  }
};

TEST_P(Properties, AnEpochTakesEveryFileThatItsSummaryDoesNotDrop) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Plan plan = Make(seed);
    const EpochSummary summary = plan.planner->Summary();
    // Mixed-in images go round at their own pace.
    const auto counts = [&](const Item& item) {
      return !item.image || plan.spec.data().image_ratio() == 0;
    };
    int64_t kept = std::ranges::count_if(plan.items, counts);
    for (const EpochSummary::Dropped& dropped : summary.dropped) kept -= dropped.files;
    std::set<int64_t> seen;
    for (const Clip& clip : plan.Clips(std::ceil(summary.steps))) {
      const bool mixed_in = plan.spec.data().image_ratio() > 0 && clip.window.frames == 1;
      if (!mixed_in) seen.insert(clip.item);
      EXPECT_EQ(WhyUnusable(plan.spec, plan.items[clip.item], false), "");
    }
    // A last step may reach into the next epoch, or be filled with files of a light source.
    EXPECT_GE(std::ssize(seen), kept) << seed;
    if (plan.spec.data().train(1).weight() >= 1) EXPECT_EQ(std::ssize(seen), kept) << seed;
  }
}

TEST_P(Properties, IsTheSameOnOtherWorkersInAnyOrderAndFromSeveralThreads) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Plan plan = Make(seed);
    const std::vector<int64_t> positions = plan.Positions(kSteps);
    std::vector<std::string> expected(kSteps);
    for (int step = 0; step < kSteps; ++step) expected[step] = StepText(plan, positions[step]);
    const Plan resumed = Make(seed, 2);
    std::vector<std::jthread> threads(3);
    for (uint64_t thread = 0; thread < threads.size(); ++thread) {
      threads[thread] = std::jthread([&, thread] {
        for (int i = 0; i < kSteps; ++i) {
          const int64_t step = RandomKey(thread).With(i).Below(kSteps);
          ASSERT_EQ(StepText(resumed, positions[step]), expected[step]) << seed;
        }
      });
    }
  }
}

TEST_P(Properties, ClipsAndSubstitutesFitTheirVideosAndHaveAListedShape) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    const Plan plan = Make(seed);
    std::set<std::pair<int64_t, std::tuple<int, int, int>>> listed;
    for (const BatchShape& shape : test::Must(BatchShapes(plan.spec))) {
      listed.insert({shape.clips, {shape.frames, shape.size.height, shape.size.width}});
    }
    const int last = plan.spec.train().micro_batches() - 1;
    for (const int64_t position : plan.Positions(kSteps)) {
      std::vector<Clip> clips = plan.planner->At(position, last).clips;
      ASSERT_TRUE(listed.contains({std::ssize(clips), ShapeOf(clips[0])}));
      const int place = static_cast<int>(clips.size()) - 1;
      for (const int choice : {1, 2, 31}) {
        clips.push_back(plan.planner->Substitute(position, last, place, choice));
      }
      for (const Clip& clip : clips) {
        ExpectInsideItsVideo(plan, clip);
        ASSERT_EQ(ShapeOf(clip), ShapeOf(clips[0]));
      }
    }
  }
}

TEST_P(Properties, TheMicroBatchesOfAStepCostAboutTheSame) {
  const Plan plan = Make(3);
  for (const int64_t position : plan.Positions(kSteps)) {
    std::set<size_t> costs;
    for (int number = 0; number < 4; ++number) {
      const MicroBatch batch = plan.planner->At(position, number);
      costs.insert(batch.clips.size() * batch.clips[0].window.bytes());
    }
    EXPECT_LE(*costs.rbegin(), *costs.begin() * 9 / 8);
  }
}

TEST_P(Properties, AFarPositionNeedsNoEarlierEpoch) {
  const Plan plan = Make(1);
  const int64_t position = int64_t{1} << 45;
  EXPECT_GT(plan.planner->After(position), position);
  ExpectInsideItsVideo(plan, plan.planner->At(position, 0).clips.at(0));
}

INSTANTIATE_TEST_SUITE_P(Plan, Properties, testing::ValuesIn(Kinds()));

}  // namespace
}  // namespace vtrain::dataset
