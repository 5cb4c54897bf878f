#include <set>

#include <gtest/gtest.h>

#include "tests/worker/dataset/plan/plans.h"

namespace vtrain::dataset {
namespace {

using testing::_;
using testing::Each;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::Pair;

std::string Buckets(const std::string& config) { return "bucket_config: {" + config + "}"; }

std::map<std::string, int64_t> ClipsByBucket(const Plan& plan) {
  std::map<std::string, int64_t> clips;
  for (const auto& bucket : plan.planner->Summary().buckets) {
    clips[bucket.shape.name] = bucket.clips;
  }
  return clips;
}

// Or why it has none.
std::string BucketOf(const std::string& config, const Item& item) {
  const std::string why = WhyUnusable(test::Must(test::DataSpec(Buckets(config))), item, false);
  return why.empty() ? ClipsByBucket(Plan(Buckets(config), {item})).begin()->first : why;
}

TEST(Buckets, AFileTakesTheLargestAndLongestThatItFills) {
  const std::string config =
      "256px: {1: [1, 8], 17: [1, 2], 33: [1, 1]}, 512px: {17: [1, 1], 49: [0, None]}";
  const std::pair<Item, const char*> cases[] = {
      {Video(48), "512px 16:9 x 17"},
      {Video(49), "256px 16:9 x 33"},
      {Video(32, 458, 458), "512px 1:1 x 17"},
      {Video(32, 457, 457), "256px 1:1 x 17"},
      {Video(33, 300, 400), "256px 3:4 x 33"},
      {Image(), "256px 16:9 x 1"},
      {Video(1), "256px 16:9 x 1"},
      {Video(9), "it has 9 frames, and a clip needs 17"},
      {Video(99, 100, 100), "it has 10000 pixels a frame, and the smallest bucket needs 52429"},
      {Video(99, 0, 0), "it has 0 pixels a frame, and the smallest bucket needs 52429"}};
  for (const auto& [item, expected] : cases) EXPECT_EQ(BucketOf(config, item), expected);
}

TEST(Buckets, SayWhyAFileHasNone) {
  EXPECT_EQ(BucketOf("64px: {9: [1, 1]}", Image()), "it is an image, and no bucket has 1 frame");
  EXPECT_EQ(BucketOf("64px: {1: [1, 1]}", Video(9)),
            "it is a video, and every bucket is for images");
  EXPECT_EQ(BucketOf("64px: {5: [1, 1], 9: [0, 1]}", Video(9)),
            "every bucket that it reaches has a keep probability of 0");
  EXPECT_EQ(BucketOf("64px: {5: [1, 1], 9: [[0, 0.5], 1]}", Video(9)), "64px 16:9 x 5");
}

TEST(Buckets, OfOneSizeAreTriedNearestRatioFirst) {
  const std::string config = "'256px_ar1:1': {9: [1, 1]}, '256px_ar16:9': {9: [1, 1]}";
  EXPECT_EQ(BucketOf(config, Video(9)), "256px 16:9 x 9");
  EXPECT_EQ(BucketOf(config, Video(9, 300, 300)), "256px 1:1 x 9");
}

TEST(Buckets, ProbabilitiesHoldInTheLongRun) {
  const Plan plan(Buckets("256px: {17: [[0.5, 0.2], 1], 9: [1, 1]}, 128px: {33: [0.25, 1]}"),
                  std::vector(10'000, Video(40)));
  EXPECT_THAT(ClipsByBucket(plan), ElementsAre(Pair("128px 16:9 x 33", Near(1000, 100)),
                                               Pair("256px 16:9 x 17", Near(4000, 160)),
                                               Pair("256px 16:9 x 9", Near(2000, 130))));
  EXPECT_THAT(plan.planner->Summary().dropped,
              ElementsAre(FieldsAre(_, Near(3000, 150), testing::SizeIs(5), false)));
}

TEST(Buckets, AreDrawnAnewInEachEpoch) {
  const Plan plan(Buckets("64px: {9: [0.5, 1]}"), std::vector(20, Video(9)));
  EXPECT_THAT(plan.Tally(2000, ItemOf),
              testing::AllOf(testing::SizeIs(20), Each(Pair(_, Near(100, 25)))));
}

TEST(Buckets, EveryEpochTakesEachFileOnceInANewOrder) {
  std::vector<Item> items(12, Video(9));
  items.resize(18, Video(9, 300, 300));
  items.resize(26, Image());
  const Plan plan(Buckets("256px: {9: [1, 3], 1: [1, 2]}"), items, {"train.micro_batches=2"});
  ASSERT_EQ(plan.planner->Summary().steps, 5);
  const std::vector<Clip> clips = plan.Clips(5 * 4);
  std::set<std::vector<int64_t>> orders;
  for (auto first = clips.begin(); first != clips.end(); first += 26) {
    std::vector<int64_t> order(26);
    std::transform(first, first + 26, order.begin(), ItemOf);
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), 26);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 4);
}

TEST(Buckets, RaggedEndsAreFilledFromTheSameBucketAndTier) {
  const std::string keys = Buckets("256px: {9: [1, 4]}");
  const std::vector<Item> items{Video(9), Video(9), Video(9, 300, 300)};
  EXPECT_THAT(Plan(keys, items).Tally(2, ItemOf), ElementsAre(Pair(0, 2), Pair(1, 2), Pair(2, 4)));
  EXPECT_THAT(Plan(keys, items, {"train.micro_batches=4"}).Tally(1, ItemOf),
              ElementsAre(Pair(0, 4), Pair(1, 4), Pair(2, 8)));
}

TEST(Buckets, AnEpochThatChanceLeavesEmptyStillHasAStep) {
  const Plan plan(Buckets("64px: {9: [1e-300, 2]}"), std::vector(3, Video(9)));
  EXPECT_EQ(plan.planner->Summary().steps, 1);
  EXPECT_EQ(plan.Tally(50, ItemOf).size(), 3);
}

TEST(Buckets, SubstitutesComeFromTheBucketAndThenFromAnyFileThatIsLongEnough) {
  std::vector<Item> items{Video(17), Video(17), Video(17, 300, 300)};
  items.resize(2000, Video(9));
  const Plan plan(Buckets("256px: {9: [1, 2000], 17: [1, 1]}"), items);
  std::set<int64_t> later;
  for (const int64_t position : plan.Positions(4)) {
    if (plan.planner->At(position, 0).clips[0].item != 0) continue;
    EXPECT_EQ(plan.planner->Substitute(position, 0, 0, 1).item, 1);
    for (int choice = 2; choice < 32; ++choice) {
      later.insert(plan.planner->Substitute(position, 0, 0, choice).item);
    }
  }
  EXPECT_THAT(later, ElementsAre(0, 1, 2));
}

TEST(Buckets, OnlyThoseThatTakeFilesHaveShapes) {
  const auto spec = test::DataSpec(Buckets("'256px_ar16:9': {17: [0.1, 3], 33: [0, 1]}"));
  EXPECT_THAT(test::Must(BatchShapes(test::Must(spec))),
              ElementsAre(FieldsAre("256px 16:9 x 17", 3, 17, FieldsAre(192, 336))));
}

}  // namespace
}  // namespace vtrain::dataset
