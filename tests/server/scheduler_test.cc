#include "server/scheduler/scheduler.h"

#include <random>
#include <set>

#include <gtest/gtest.h>

namespace vtrain::server {
namespace {

TEST(Scheduler, ASmallJobDoesNotOvertakeALargeOne) {
  const std::vector<Placement> placed = Schedule({{{"a", 1}, {"large", 4}, {"b", 1}}, {0, 2, 3}});
  ASSERT_EQ(placed.size(), 1);
  EXPECT_EQ(placed[0].job_id, "a");
}

TEST(Scheduler, PlacesWholeGangsInOrderOnDistinctFreeSlots) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    ClusterSnapshot snapshot;
    for (int i = 0; i < 8; ++i) {
      if (random() % 3 != 0) snapshot.free_slots.push_back(i);
      snapshot.queue.push_back({std::to_string(i), static_cast<int>(1 + random() % 4)});
    }
    std::set<int> free(snapshot.free_slots.begin(), snapshot.free_slots.end());
    const std::vector<Placement> placed = Schedule(snapshot);
    for (size_t i = 0; i < placed.size(); ++i) {
      ASSERT_EQ(placed[i].job_id, snapshot.queue[i].job_id);
      ASSERT_EQ(placed[i].slots.size(), snapshot.queue[i].workers);
      for (const int slot : placed[i].slots) ASSERT_EQ(free.erase(slot), 1);
    }
    if (placed.size() < 8) ASSERT_GT(snapshot.queue[placed.size()].workers, free.size());
  }
}

}  // namespace
}  // namespace vtrain::server
