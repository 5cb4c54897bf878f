// Plans without buckets.
#include <set>

#include <gtest/gtest.h>

#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

using testing::_;
using testing::Each;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::Key;
using testing::Pair;

std::string With(const std::string& keys) { return kClip + keys; }
int64_t StartOf(const Clip& clip) { return clip.window.first_frame; }
int32_t StrideOf(const Clip& clip) { return clip.window.stride; }

TEST(Sampling, ReachesEveryStartAndNoOther) {
  const auto starts = ElementsAre(Key(0), Key(1), Key(2));
  EXPECT_THAT(Plan(kClip, {Video(11)}).Tally(60, StartOf), starts);
  EXPECT_THAT(Plan(With("frame_stride: 3"), {Video(27)}).Tally(60, StartOf), starts);
  const Plan resampled(With("fps: 8"), {Video(31)});
  EXPECT_THAT(resampled.Tally(60, StartOf), starts);
  EXPECT_EQ(resampled.Clips(1)[0].window.fps, (Rational{8, 1}));
}

TEST(Sampling, StartsAreEvenlySpacedInEveryPlannerAndSubstitute) {
  EXPECT_THAT(Plan(With("starts: 1"), {Video(109)}).Tally(60, StartOf), ElementsAre(Key(0)));
  EXPECT_THAT(Plan(With("starts: 9"), {Video(10)}).Tally(60, StartOf), ElementsAre(Key(0), Key(1)));
  for (const std::string& keys : {With(""), With("min_frames: 1, "), With("image_ratio: 0.5, "),
                                  std::string("bucket_config: {256px: {9: [1, 2]}}, ")}) {
    const Plan plan(keys + "starts: 3", {Video(109), Video(109)});
    std::vector<Clip> clips = plan.Clips(60);
    for (const int64_t at : plan.Positions(20))
      clips.push_back(plan.planner->Substitute(at, 0, 0, 1));
    std::set<int64_t> percents;
    for (const Clip& clip : clips) percents.insert(100 * StartOf(clip) / (109 - FramesOf(clip)));
    EXPECT_THAT(percents, ElementsAre(0, 50, 100)) << keys;
  }
}

TEST(Sampling, ARandomStrideGoesAsFarAsTheVideoAllows) {
  const std::string keys = With("frame_stride: 2, max_frame_stride: 4");
  EXPECT_THAT(Plan(keys, {Video(32)}).Tally(60, StrideOf), ElementsAre(Key(2), Key(3)));
  EXPECT_THAT(Plan(keys, {Video(500)}).Tally(60, StrideOf), ElementsAre(Key(2), Key(3), Key(4)));
}

TEST(Sampling, MaxFpsGivesTheSmallestStrideThatKeepsToIt) {
  for (const auto& [fps, stride] : std::map<double, int>{
           {0, 1}, {23.976, 1}, {24.0001, 1}, {25, 2}, {30, 2}, {48, 2}, {60, 3}}) {
    Item item = Video(100);
    item.fps = fps;
    EXPECT_EQ(StrideOf(Plan(With("max_fps: 24"), {item}).Clips(1)[0]), stride) << fps;
  }
}

TEST(Sampling, CropsAreCentredUnlessTheyAreRandom) {
  const auto quarter = [](const Clip& clip) {
    return std::pair(clip.window.crop_x < 0.5, clip.window.crop_y < 0.5);
  };
  EXPECT_THAT(Plan(With("crop: random"), {Video(9)}).Tally(2000, quarter),
              testing::AllOf(testing::SizeIs(4), Each(Pair(_, Near(500, 80)))));
  const media::Window centred = Plan(kClip, {Video(9)}).Clips(1)[0].window;
  EXPECT_EQ(std::pair(centred.crop_x, centred.crop_y), std::pair(0.5F, 0.5F));
}

TEST(Evaluation, IsCentredAtTheSmallestStrideAndFullLength) {
  const Plan plan(With("frame_stride: 2, max_frame_stride: 4, crop: random, min_frames: 5"),
                  {Video(16), Video(35)});
  const auto at = [](int64_t start) {
    return FieldsAre(1, FieldsAre(start, 9, 2, Rational{}, FieldsAre(32, 48), 0.5F, 0.5F, 1), -1,
                     _);
  };
  EXPECT_THAT(PlanEvaluation(plan.spec, plan.items), ElementsAre(at(0), at(18)));
  EXPECT_EQ(WhyUnusable(plan.spec, Video(16), false), "");
  EXPECT_EQ(WhyUnusable(plan.spec, Video(16), true),
            "it has 16 frames, and a clip needs 17 at a stride of 2");
  EXPECT_THAT(PlanEvaluation(plan.spec, {}), testing::IsEmpty());
}

Plan Weighted(const std::string& first, const std::string& second) {
  std::vector<Item> items(7, Video(9));
  for (const int i : {1, 3, 5}) items[i].source = 1;
  return {
      kClip,
      items,
      {"data.train[0].weight=" + first, "data.train[1].path=/b", "data.train[1].weight=" + second}};
}

TEST(Weights, WholeOnesAreMetInEveryEpoch) {
  const Plan plan = Weighted("3", "1");
  EXPECT_EQ(plan.planner->Summary().steps, 15);
  for (const int epochs : {1, 2, 3}) {
    for (const auto& [item, count] : plan.Tally(15 * epochs, ItemOf)) {
      EXPECT_EQ(count, epochs * (item % 2 == 0 ? 3 : 1));
    }
  }
}

TEST(Weights, FractionsAreMetInTheLongRun) {
  const Plan plan = Weighted("0.1", "1.3");
  const auto counts = plan.Tally(4300, ItemOf);
  ASSERT_EQ(counts.size(), 7);
  for (const auto& [item, count] : counts) EXPECT_THAT(count, Near(item % 2 == 0 ? 100 : 1300, 5));
  EXPECT_THAT(plan.planner->Summary().dropped,
              ElementsAre(FieldsAre("its source's weight is below 1", Near(4, 1), _, false)));
}

TEST(Weights, CannotMakeAnEpochThatNoMemoryHolds) {
  const v1::JobSpec spec = test::Must(test::DataSpec(kClip, {"data.train[0].weight=1000"}));
  EXPECT_TRUE(test::FailsWith(Planner::Create(spec, std::vector(1'000'001, Video(9))),
                              "divide them all by the same number"));
}

TEST(Lengths, FollowInTurnAcrossEpochs) {
  const Plan plan(With("min_frames: 1, length_order: in_turn"), std::vector(2, Video(40)));
  std::vector<int32_t> lengths;
  for (const Clip& clip : plan.Clips(7)) lengths.push_back(FramesOf(clip));
  EXPECT_THAT(lengths, ElementsAre(9, 5, 1, 9, 5, 1, 9));
}

TEST(Lengths, RandomOnesAreEquallyLikelyWhileShortVideosAreFew) {
  std::vector<Item> items(100, Video(40));
  items[7] = Video(3);
  items[8] = Video(8);
  const Plan plan(With("min_frames: 2, length_step: 3"), items);
  const auto third = Near(1000, 90);
  EXPECT_THAT(plan.Tally(3000, FramesOf),
              ElementsAre(Pair(3, third), Pair(6, third), Pair(9, third)));
  EXPECT_THAT(plan.Tally(3000, ItemOf), testing::AllOf(testing::SizeIs(100), Each(Pair(_, 30))));
}

TEST(Lengths, ShortVideosShortenStepsRatherThanGoUnused) {
  const Plan plan(With("min_frames: 5, length_order: in_turn"),
                  {Video(5), Video(6), Video(8), Video(9)});
  EXPECT_THAT(plan.Tally(40, ItemOf), Each(Pair(_, 10)));
  EXPECT_THAT(plan.Tally(40, FramesOf), ElementsAre(Pair(5, 30), Pair(9, 10)));
  EXPECT_THAT(plan.planner->Summary().buckets,
              ElementsAre(FieldsAre(FieldsAre("48x32 x 5", 1, 5, _), 3),
                          FieldsAre(FieldsAre("48x32 x 9", 1, 9, _), 1)));
}

TEST(Images, TakeTheirShareWithAsManyPixelsAsClips) {
  const Plan plan(With("image_ratio: 0.25, batch_size: 2"),
                  {Video(9), Image(), Video(20), Image(), Video(30)});
  EXPECT_THAT(plan.Tally(40, FramesOf), ElementsAre(Pair(1, 10 * 18), Pair(9, 30 * 2)));
  EXPECT_THAT(plan.Tally(40, ItemOf),
              ElementsAre(Pair(0, 20), Pair(1, 90), Pair(2, 20), Pair(3, 90), Pair(4, 20)));
  const EpochSummary summary = plan.planner->Summary();
  EXPECT_DOUBLE_EQ(summary.steps, 2);
  EXPECT_THAT(summary.buckets, ElementsAre(FieldsAre(_, 3), FieldsAre(_, 9)));
  EXPECT_FALSE(plan.items[plan.planner->Substitute(3, 0, 0, 9).item].image);
}

TEST(Images, AreFramesOfTheVideosWhenThereAreNone) {
  const Plan plan(With("image_ratio: 0.5, image_batch_size: 3"), {Video(9)});
  EXPECT_THAT(plan.Tally(100, FramesOf), ElementsAre(Pair(1, 150), Pair(9, 50)));
  EXPECT_EQ(plan.Tally(100, StartOf).size(), 9);
}

TEST(Images, AndVideosBothFillClipsOfOneFrame) {
  const Plan plan("clip: {frames: 1, height: 8, width: 8}, fps: 8", {Video(9), Image()});
  EXPECT_THAT(plan.Tally(10, ItemOf), ElementsAre(Pair(0, 5), Pair(1, 5)));
  EXPECT_EQ(PlanEvaluation(plan.spec, plan.items).size(), 4);
}

TEST(Dropped, FilesAreCountedByReason) {
  const Plan plan(kClip, {Image(), Video(8), Video(9), Video(1), Video(4)});
  EXPECT_THAT(
      plan.planner->Summary().dropped,
      ElementsAre(
          FieldsAre("it has 1 to 8 frames, and a clip needs 9", 3, ElementsAre(1, 3, 4), true),
          FieldsAre("it is an image, and a clip needs 9 frames", 1, ElementsAre(0), true)));
}

TEST(Dropped, ASpecThatKeepsNothingIsRefused) {
  const auto refusal = [](const std::string& keys, const std::vector<Item>& items) {
    const v1::JobSpec spec = test::Must(test::DataSpec(With(keys)));
    return std::string(Planner::Create(spec, items).status().message());
  };
  EXPECT_EQ(refusal("", {}), "no usable video among 0 files");
  EXPECT_EQ(refusal("fps: 8", {Video(12), Video(12)}),
            "no usable video among 2 files; it has 4 frames at 8 fps, and a clip needs 9");
  EXPECT_EQ(refusal("image_ratio: 0.5", {Video(1), Image()}),
            "no usable video among 2 files; it has 1 frame, and a clip needs 9 (1 file); it is an "
            "image, and data.image_ratio only mixes images into videos (1 file)");
}

}  // namespace
}  // namespace vtrain::dataset
