// The policy against a simulated cluster, in which time passes in ticks.
#include <algorithm>
#include <list>
#include <random>

#include <gtest/gtest.h>

#include "server/scheduler/scheduler.h"
#include "server/scheduler/usage_meter.h"

namespace vtrain::server {
namespace {

struct Job : Contender {
  std::vector<int> worker_counts;
  int work = 0;  // Ticks left.
  std::vector<int> slots;
  int stop_time = 0;  // When a stop that is under way frees the slots.
  int not_before = 0;
};

class Simulation {
 public:
  explicit Simulation(int slots) : holder_(slots) {}

  int Draw(int below) { return static_cast<int>(random_() % below); }

  void Submit(const std::string& owner, int priority, std::vector<int> counts, int work) {
    Job& job = jobs_.emplace_back();
    job = {{std::to_string(submitted++), owner, priority}, std::move(counts), work};
    by_id_[job.job_id] = &job;
  }

  // One in `fault_odds` running jobs crashes, and as many jobs are given another priority.
  void Tick(int fault_odds) {
    ++now;
    for (Job& job : jobs_) Advance(job, fault_odds);
    std::erase_if(by_id_, [](const auto& entry) { return entry.second->work == 0; });
    finished += static_cast<int>(jobs_.remove_if([](const Job& job) { return job.work == 0; }));
    const Plan plan = Schedule(Snapshot());
    for (const Plan::Wait& wait : plan.waits) by_id_.at(wait.job_id)->ticket = wait.ticket;
    for (const Plan::Start& start : plan.starts) Start(start);
    for (const Plan::Preemption& preemption : plan.preemptions) Preempt(preemption);
  }

  bool Has(const std::string& id) const { return by_id_.contains(id); }

  int now = 0, submitted = 0, finished = 0, preemptions = 0, crashes = 0;
  int64_t busy_slot_ticks = 0;

 private:
  void Advance(Job& job, int fault_odds) {
    const bool fault = fault_odds > 0 && Draw(fault_odds) == 0;
    if (job.slots.empty()) {
      if (fault && job.ticket == 0) job.priority = Draw(3);
      return;
    }
    busy_slot_ticks += std::ssize(job.slots);
    if (job.stop_time == 0) --job.work;
    if (fault && job.work > 0) {
      ++crashes;
      job.work += Draw(5);
      job.not_before = now + Draw(4);
    } else if (job.work > 0 && job.stop_time != now) {
      return;
    }
    for (const int slot : std::exchange(job.slots, {})) holder_[slot] = nullptr;
    job.stop_time = 0;
  }

  ClusterSnapshot Snapshot() {
    ClusterSnapshot snapshot{static_cast<int>(holder_.size())};
    std::map<std::string, int> held;
    for (const Job& job : jobs_) {
      held[job.owner] += static_cast<int>(job.slots.size());
      if (job.slots.empty()) {
        snapshot.queue.push_back({job, job.worker_counts, job.not_before > now});
      } else {
        snapshot.running.push_back({job, job.slots, job.stop_time != 0});
      }
    }
    usage_.Add(held, std::chrono::minutes(5));
    snapshot.recent_slots = usage_.Averages();
    return snapshot;
  }

  void Start(const Plan::Start& start) {
    Job& job = *by_id_.at(start.job_id);
    ASSERT_TRUE(job.slots.empty() && job.not_before <= now);
    ASSERT_EQ(std::ranges::count(job.worker_counts, std::ssize(start.slots)), 1);
    job.ticket = start.ticket;
    job.slots = start.slots;
    for (const int slot : start.slots) {
      ASSERT_EQ(std::exchange(holder_.at(slot), &job), nullptr) << "slot " << slot;
    }
  }

  void Preempt(const Plan::Preemption& preemption) {
    Job& victim = *by_id_.at(preemption.job_id);
    const Job& preemptor = *by_id_.at(preemption.for_job_id);
    ASSERT_TRUE(!victim.slots.empty() && victim.stop_time == 0);
    ASSERT_GT(preemptor.ticket, 0);
    ASSERT_LT(std::pair(-preemptor.priority, preemptor.ticket),
              std::pair(-victim.priority, victim.ticket));
    if (!preemption.keeps_ticket) victim.ticket = 0;
    victim.stop_time = now + 1 + Draw(3);
    ++preemptions;
  }

  std::mt19937 random_{20};
  std::list<Job> jobs_;
  std::map<std::string, Job*> by_id_;
  std::vector<const Job*> holder_;
  UsageMeter usage_;
};

TEST(SchedulerSimulation, TenThousandJobsWithFaultsAllFinishAndNoSlotIsBookedTwice) {
  constexpr int kSlots = 1024, kJobs = 10'000, kImpossible = 5;
  Simulation cluster(kSlots);
  for (int i = 0; i < kImpossible; ++i) cluster.Submit("user0", i, {kSlots + 1}, 1);
  while (cluster.finished < kJobs && !HasFatalFailure()) {
    ASSERT_LT(cluster.now, 100'000);
    while (cluster.submitted < kJobs + kImpossible && cluster.Draw(5) < 2) {
      const int workers = 1 << (cluster.Draw(50) == 0 ? 8 + cluster.Draw(3) : cluster.Draw(8));
      std::vector<int> counts{workers};
      if (workers >= 4 && cluster.Draw(4) == 0) counts = {workers, workers / 2, workers / 4};
      cluster.Submit("user" + std::to_string(cluster.Draw(12)), cluster.Draw(10) / 8, counts,
                     1 + cluster.Draw(60));
    }
    cluster.Tick(/*fault_odds=*/200);
  }
  EXPECT_GT(cluster.crashes, 1000);
  EXPECT_GT(cluster.preemptions, 100);
  EXPECT_LT(cluster.preemptions, kJobs);
  EXPECT_GT(cluster.busy_slot_ticks, 0.8 * kSlots * cluster.now);
}

TEST(SchedulerSimulation, AnEndlessStreamOfSmallJobsDoesNotStarveALargeOne) {
  constexpr int kLongest = 40;
  // Its owner's own small jobs keep it behind the others in fair share.
  Simulation cluster(16);
  std::string large;
  for (int waited = 0; large.empty() || cluster.Has(large); cluster.Tick(0)) {
    if (cluster.now == 200) {
      large = std::to_string(cluster.submitted);
      cluster.Submit("ann", 0, {16}, 1);
    }
    if (cluster.Draw(3) < 2) {
      cluster.Submit(cluster.Draw(4) == 0 ? "bo" : "ann", 0, {1}, 1 + cluster.Draw(kLongest));
    }
    if (!large.empty()) ASSERT_LT(++waited, 2 * kLongest);
  }
}

}  // namespace
}  // namespace vtrain::server
