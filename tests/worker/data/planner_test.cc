#include "worker/data/planner.h"

#include <set>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace vtrain::data {
namespace {

Catalog WithLengths(const std::vector<int64_t>& lengths) {
  Catalog catalog;
  for (const int64_t frames : lengths) catalog.videos.push_back({.frames = frames});
  return catalog;
}

TEST(Planner, AnEpochTakesEachVideoOnceInANewOrder) {
  const Catalog catalog = WithLengths(std::vector<int64_t>(20, 9));
  const Planner planner(catalog, 9, RandomKey(1));
  std::set<std::vector<int64_t>> orders;
  for (int64_t epoch = 0; epoch < 5; ++epoch) {
    std::vector<int64_t> order(20);
    for (int64_t i = 0; i < 20; ++i) order[i] = planner.At(20 * epoch + i).video;
    EXPECT_EQ(std::set(order.begin(), order.end()).size(), 20);
    orders.insert(order);
  }
  EXPECT_EQ(orders.size(), 5);
}

TEST(Planner, ReachesEveryWindowAndNoOther) {
  const Catalog catalog = WithLengths({12});
  const Planner planner(catalog, 9, RandomKey(1));
  std::set<int64_t> starts;
  for (int position = 0; position < 100; ++position)
    starts.insert(planner.At(position).first_frame);
  EXPECT_THAT(starts, testing::ElementsAre(0, 1, 2, 3));
}

TEST(Planner, DependsOnThePositionAndNotOnThePast) {
  const Catalog catalog = WithLengths({30, 40, 50});
  const Planner forwards(catalog, 5, RandomKey(1));
  for (int position = 0; position < 30; ++position) {
    EXPECT_EQ(forwards.At(position), Planner(catalog, 5, RandomKey(1)).At(position));
  }
}

TEST(PlanEvaluation, TakesEveryWholeWindowWhenAllowed) {
  EXPECT_THAT(PlanEvaluation(WithLengths({11, 5}), 5, 100),
              testing::ElementsAre(Clip{0, 0}, Clip{0, 5}, Clip{1, 0}));
}

TEST(PlanEvaluation, SharesALimitAmongVideos) {
  EXPECT_THAT(
      PlanEvaluation(WithLengths({400, 10, 40}), 10, 5),
      testing::ElementsAre(Clip{0, 100}, Clip{0, 300}, Clip{1, 0}, Clip{2, 10}, Clip{2, 30}));
  EXPECT_THAT(PlanEvaluation(WithLengths({10, 10, 10, 10}), 10, 2),
              testing::ElementsAre(Clip{0, 0}, Clip{2, 0}));
}

}  // namespace
}  // namespace vtrain::data
