#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include <absl/time/clock.h>

#include "vtrain/v1/worker_service.pb.h"

namespace vtrain::server {

struct Heartbeat {
  int64_t count = 0;
  v1::RankStatus status;
  v1::RankUsage usage;
};
using Heartbeats = std::map<int, Heartbeat>;  // By rank.

// What the API and the supervisor tell each other about jobs, and a restart may forget.
// Thread-safe.
class Bulletin {
 public:
  void NoteHeartbeat(const v1::WorkerId& worker, const v1::RankStatus& status,
                     const v1::RankUsage& usage = {}) {
    const std::scoped_lock lock(mutex_);
    Heartbeat& last = heartbeats_[{worker.job_id(), worker.attempt()}][worker.rank()];
    last = {last.count + 1, status, usage};
    last.status.set_rank(worker.rank());
  }

  Heartbeats HeartbeatsOf(const v1::Job& job) const {
    const std::scoped_lock lock(mutex_);
    const auto found = heartbeats_.find({job.id(), job.attempt()});
    return found == heartbeats_.end() ? Heartbeats() : found->second;
  }

  // Once a job's workers are gone.
  void ForgetWorkers(const std::string& job_id) {
    const std::scoped_lock lock(mutex_);
    const auto theirs = [&](const auto& entry) { return entry.first.first == job_id; };
    std::erase_if(heartbeats_, theirs);
    std::erase_if(orders_, theirs);
    std::erase_if(hindrances_, theirs);
  }

  // Orders are for workers that no signal reaches. Each heartbeat's answer repeats them.
  void OrderStop(const std::string& job_id, int attempt) {
    const std::scoped_lock lock(mutex_);
    orders_[{job_id, attempt}].set_stop(true);
  }

  void OrderKill(const std::string& job_id, int attempt) {
    const std::scoped_lock lock(mutex_);
    orders_[{job_id, attempt}].set_kill(true);
  }

  void OrderSave(const std::string& job_id, int attempt) {
    const std::scoped_lock lock(mutex_);
    // Unlike a count, the time is also new after a restart.
    orders_[{job_id, attempt}].set_save_request(absl::ToUnixNanos(absl::Now()));
  }

  v1::ReportResponse OrdersFor(const v1::WorkerId& worker) const {
    const std::scoped_lock lock(mutex_);
    const auto found = orders_.find({worker.job_id(), worker.attempt()});
    v1::ReportResponse orders = found == orders_.end() ? v1::ReportResponse() : found->second;
    // Ranks hear at different steps, and each would have all of them save.
    if (worker.rank() != 0) orders.clear_save_request();
    return orders;
  }

  // Why an attempt's workers do not all run yet, or "".
  void SetHindrance(const std::string& job_id, int attempt, const std::string& hindrance) {
    const std::scoped_lock lock(mutex_);
    hindrances_[{job_id, attempt}] = hindrance;
  }

  void RequestSave(const std::string& job_id) {
    const std::scoped_lock lock(mutex_);
    save_requests_.insert(job_id);
  }

  std::set<std::string> TakeSaveRequests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(save_requests_, {});
  }

  void SetWaitingReasons(std::map<std::string, std::string> by_job) {
    const std::scoped_lock lock(mutex_);
    waiting_reasons_.swap(by_job);
  }

  void AddWaitingReason(v1::Job& job) const {
    const std::scoped_lock lock(mutex_);
    const auto hindrance = hindrances_.find({job.id(), job.attempt()});
    if (job.state() == v1::JOB_STATE_RUNNING && hindrance != hindrances_.end()) {
      job.set_waiting_reason(hindrance->second);
    }
    if (job.state() != v1::JOB_STATE_QUEUED) return;
    const auto found = waiting_reasons_.find(job.id());
    if (found != waiting_reasons_.end()) job.set_waiting_reason(found->second);
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, Heartbeats> heartbeats_;  // By job and attempt.
  std::map<std::pair<std::string, int>, v1::ReportResponse> orders_;
  std::map<std::pair<std::string, int>, std::string> hindrances_;
  std::set<std::string> save_requests_;
  std::map<std::string, std::string> waiting_reasons_;
};

}  // namespace vtrain::server
