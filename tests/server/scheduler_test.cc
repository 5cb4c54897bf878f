#include "server/scheduler/scheduler.h"

#include <gmock/gmock.h>

namespace vtrain::server {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

// "id:workers" for each start.
std::vector<std::string> Starts(const ClusterSnapshot& snapshot) {
  std::vector<std::string> starts;
  for (const Plan::Start& start : Schedule(snapshot).starts) {
    starts.push_back(start.job_id + ":" + std::to_string(start.slots.size()));
  }
  return starts;
}

std::vector<std::string> Victims(const ClusterSnapshot& snapshot) {
  std::vector<std::string> victims;
  for (const auto& preemption : Schedule(snapshot).preemptions)
    victims.push_back(preemption.job_id);
  return victims;
}

TEST(Scheduler, GoesByPriorityThenByFairShareThenByAge) {
  ClusterSnapshot cluster{.slots = 4,
                          .queue = {{{"a1", "ann"}, {1}},
                                    {{"a2", "ann"}, {1}},
                                    {{"a3", "ann"}, {1}},
                                    {{"b1", "bo"}, {1}},
                                    {{"urgent", "cy", 1}, {1}}}};
  EXPECT_THAT(Starts(cluster), ElementsAre("urgent:1", "a1:1", "b1:1", "a2:1"));
  cluster.recent_slots = {{"ann", 0.5}};
  EXPECT_THAT(Starts(cluster), ElementsAre("urgent:1", "b1:1", "a1:1", "a2:1"));
}

TEST(Scheduler, ARangeTakesTheLargestCountThatIsFree) {
  EXPECT_THAT(Starts({8, {{{"other", "bo", 0, 1}, {0, 1}}}, {{{"range", "ann"}, {8, 4, 2}}}}),
              ElementsAre("range:4"));
}

TEST(Scheduler, ABackfilledJobYieldsOnceThatLetsTheLargeOneStart) {
  ClusterSnapshot cluster{
      4, {{{"old", "ann", 0, 1}, {0, 1}}}, {{{"large", "ann"}, {4}}, {{"small", "ann"}, {1}}}};
  const Plan plan = Schedule(cluster);
  ASSERT_THAT(Starts(cluster), ElementsAre("small:1"));
  cluster.queue = {{{"large", "ann", 0, plan.waits[0].ticket}, {4}}, {{"next", "bo"}, {1}}};
  cluster.running.push_back({{"small", "ann", 0, plan.starts[0].ticket}, plan.starts[0].slots});
  EXPECT_THAT(Victims(cluster), IsEmpty());
  cluster.running.erase(cluster.running.begin());
  EXPECT_THAT(Victims(cluster), ElementsAre("small"));
  EXPECT_THAT(Starts(cluster), IsEmpty());
}

TEST(Scheduler, OneBackfillDoesNotFixTheOrderOfAWholeBacklog) {
  const Plan plan =
      Schedule({3,
                {{{"old", "ann", 0, 1}, {0, 1}}},
                {{{"first", "ann"}, {2}}, {{"second", "ann"}, {2}}, {{"small", "ann"}, {1}}}});
  EXPECT_GT(plan.waits[0].ticket, 0);
  EXPECT_EQ(plan.waits[1].ticket, 0);
}

TEST(Scheduler, PreemptsNoMoreThanItMustAndNothingInVain) {
  ClusterSnapshot cluster{8,
                          {{{"peer", "ann", 1, 1}, {0, 1}},
                           {{"early", "ann", 0, 2}, {2}},
                           {{"wide", "ann", 0, 3}, {3, 4, 5, 6}},
                           {{"late", "ann", 0, 4}, {7}}}};
  const auto victims_for = [&](int workers) {
    cluster.queue = {{{"urgent", "bo", 1}, {workers}}};
    return Victims(cluster);
  };
  EXPECT_THAT(victims_for(1), ElementsAre("late"));
  EXPECT_THAT(victims_for(4), ElementsAre("wide"));
  EXPECT_THAT(victims_for(5), UnorderedElementsAre("wide", "late"));
  EXPECT_THAT(victims_for(7), IsEmpty());
  cluster.running[2].stopping = true;
  EXPECT_THAT(victims_for(4), IsEmpty());
}

TEST(Scheduler, AJobInBackOffKeepsItsSlots) {
  EXPECT_THAT(
      Starts(
          {3, {}, {{{"crashed", "ann", 0, 1}, {2}, true}, {{"b", "bo"}, {2}}, {{"c", "bo"}, {1}}}}),
      ElementsAre("c:1"));
}

}  // namespace
}  // namespace vtrain::server
