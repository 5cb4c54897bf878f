#include "server/scheduler/scheduler.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <limits>
#include <set>
#include <tuple>
#include <utility>

namespace vtrain::server {
namespace {

using Running = ClusterSnapshot::Running;
using Waiting = ClusterSnapshot::Waiting;
using Cause = Plan::Wait::Cause;

// Smaller is better.
std::pair<int, int64_t> Standing(const Contender& job) {
  return {-job.priority, job.ticket == 0 ? std::numeric_limits<int64_t>::max() : job.ticket};
}

int Size(const Running* job) { return static_cast<int>(job->slots.size()); }

// Goes through the queue once, best standing first, and hands out what is free or can be freed.
class Pass {
 public:
  explicit Pass(const ClusterSnapshot& snapshot) : usage_(snapshot.recent_slots) {
    std::vector<bool> held(snapshot.slots);
    for (const Running& job : snapshot.running) {
      last_ticket_ = std::max(last_ticket_, job.ticket);
      for (const int slot : job.slots) held.at(slot) = true;
      (job.stopping ? being_freed_ : preemptible_slots_) += Size(&job);
      if (job.stopping) continue;
      usage_[job.owner] += Size(&job);
      preemptible_.push_back(&job);
    }
    std::ranges::sort(preemptible_, std::greater(), [](auto* job) { return Standing(*job); });
    for (int slot = 0; slot < snapshot.slots; ++slot) {
      if (!held[slot]) free_.push_back(slot);
    }
    for (const Waiting& job : snapshot.queue) last_ticket_ = std::max(last_ticket_, job.ticket);
  }

  // `jobs` have one priority, and are oldest first.
  void ServeClass(const std::vector<const Waiting*>& jobs) {
    std::vector<const Waiting*> holders;
    std::map<std::string, std::deque<const Waiting*>> by_owner;
    // Only an owner's oldest job is promised a place, or one backfill would fix the whole order.
    std::set<const Waiting*> oldest;
    for (const Waiting* job : jobs) {
      const auto [entry, is_first] = by_owner.try_emplace(job->owner);
      if (is_first) oldest.insert(job);
      job->ticket != 0 ? holders.push_back(job) : entry->second.push_back(job);
    }
    std::ranges::sort(holders, {}, &Waiting::ticket);
    for (const Waiting* job : holders) Serve(*job, false);

    std::set<std::tuple<double, const Waiting*>> turns;
    const auto line_up = [&](const std::string& owner) {
      if (!by_owner[owner].empty()) turns.emplace(usage_[owner], by_owner[owner].front());
    };
    for (const auto& entry : by_owner) line_up(entry.first);
    while (!turns.empty()) {
      const Waiting* job = std::get<1>(turns.extract(turns.begin()).value());
      Serve(*job, oldest.contains(job));
      by_owner[job->owner].pop_front();
      line_up(job->owner);
    }
  }

  Plan Finish() { return std::move(plan_); }

 private:
  int available() const { return static_cast<int>(free_.size()); }

  void Serve(const Waiting& job, bool keeps_place) {
    const int needed = job.worker_counts.back();
    if (needed <= available() && !job.backing_off) return Start(job);
    Plan::Wait wait{job.job_id, job.ticket,  Cause::kTooFewSlots,
                    needed,     available(), static_cast<int>(plan_.waits.size())};
    if (job.backing_off) {
      wait.cause = Cause::kBackingOff;
    } else if (needed > available() + being_freed_) {
      Preempt(job, needed - available() - being_freed_);
    }
    if (needed <= available() + being_freed_) {
      if (!job.backing_off) wait.cause = Cause::kSlotsBeingFreed;
      wait.ticket = Grant(job, needed);
      const int from_freed = std::min(needed, being_freed_);
      being_freed_ -= from_freed;
      free_.resize(available() - (needed - from_freed));
    } else if (keeps_place) {
      passed_.push_back(plan_.waits.size());
    }
    plan_.waits.push_back(wait);
  }

  void Start(const Waiting& job) {
    const int workers =
        *std::ranges::find_if(job.worker_counts, [&](int count) { return count <= available(); });
    const auto end = free_.begin() + workers;
    plan_.starts.push_back({job.job_id, Grant(job, workers), {free_.begin(), end}});
    free_.erase(free_.begin(), end);
  }

  // Returns the job's ticket. Those that it overtakes get theirs first.
  int64_t Grant(const Waiting& job, int slots) {
    usage_[job.owner] += slots;
    for (const size_t wait : std::exchange(passed_, {})) plan_.waits[wait].ticket = ++last_ticket_;
    return job.ticket != 0 ? job.ticket : ++last_ticket_;
  }

  // Stops the jobs of worst standing, if that frees `lacking` slots.
  void Preempt(const Waiting& job, int lacking) {
    for (; !preemptible_.empty() && Standing(*preemptible_.back()) <= Standing(job);
         preemptible_.pop_back()) {
      preemptible_slots_ -= Size(preemptible_.back());
    }
    if (preemptible_slots_ < lacking) return;
    size_t count = 0;
    while (lacking > 0) lacking -= Size(preemptible_[count++]);
    // A large victim may make some of the smaller ones needless.
    while (count-- > 0) {
      const Running* victim = preemptible_[count];
      if (Size(victim) <= -lacking) {
        lacking += Size(victim);
        continue;
      }
      plan_.preemptions.push_back({victim->job_id, job.job_id, victim->priority < job.priority});
      being_freed_ += Size(victim);
      preemptible_slots_ -= Size(victim);
      usage_[victim->owner] -= Size(victim);
      preemptible_.erase(preemptible_.begin() + static_cast<ptrdiff_t>(count));
    }
  }

  Plan plan_;
  std::map<std::string, double> usage_;
  std::vector<int> free_;
  int being_freed_ = 0;
  std::vector<const Running*> preemptible_;  // Worst standing first.
  int preemptible_slots_ = 0;
  std::vector<size_t> passed_;  // Waits that get a ticket if a later job is served.
  int64_t last_ticket_ = 0;
};

}  // namespace

Plan Schedule(const ClusterSnapshot& snapshot) {
  std::map<int, std::vector<const Waiting*>, std::greater<>> by_priority;
  for (const Waiting& job : snapshot.queue) by_priority[job.priority].push_back(&job);
  Pass pass(snapshot);
  for (const auto& entry : by_priority) pass.ServeClass(entry.second);
  return pass.Finish();
}

}  // namespace vtrain::server
