#include "server/jobs/supervisor.h"

#include <numeric>
#include <optional>

#include "common/status.h"
#include "server/jobs/admission.h"
#include "server/jobs/life_cycle.h"
#include "server/scheduler/scheduler.h"

namespace vtrain::server {

absl::Status Supervisor::Reconcile(Time now) {
  const absl::Status recorded = RecordExits();
  const std::vector<v1::Job> jobs = jobs_.Unfinished();
  for (const std::string& id : jobs_.TakeSaveRequests())
    launcher_.Send(id, Launcher::Signal::kSave);
  StopGangs(jobs, now);
  return recorded.ok() && !draining_ ? StartGangs(jobs) : recorded;
}

absl::Status Supervisor::RecordExits() {
  for (const GangExit& exit : launcher_.TakeExits()) unrecorded_exits_.push_back(exit);
  for (; !unrecorded_exits_.empty(); unrecorded_exits_.pop_back()) {
    const GangExit& exit = unrecorded_exits_.back();
    const auto decide = [&](const v1::Job& job, const std::string& failure) {
      return StateAfterExit(job, exit, failure, kill_times_.contains(job.id()));
    };
    VT_RETURN_IF_ERROR(jobs_.Change(exit.job_id, decide).status());
    kill_times_.erase(exit.job_id);
  }
  return absl::OkStatus();
}

void Supervisor::StopGangs(const std::vector<v1::Job>& jobs, Time now) {
  for (const v1::Job& job : jobs) {
    const bool drained = draining_ && job.state() == v1::JOB_STATE_RUNNING;
    if (!drained && job.state() != v1::JOB_STATE_CANCELLING) continue;
    const auto [entry, is_new] = kill_times_.emplace(job.id(), now + options_.stop_grace);
    if (is_new) launcher_.Send(job.id(), Launcher::Signal::kSaveAndStop);
    if (now >= entry->second) launcher_.Send(job.id(), Launcher::Signal::kKill);
  }
}

absl::Status Supervisor::StartGangs(const std::vector<v1::Job>& jobs) {
  ClusterSnapshot snapshot{.free_slots = std::vector<int>(options_.slots)};
  std::iota(snapshot.free_slots.begin(), snapshot.free_slots.end(), 0);
  for (const Gang& gang : launcher_.Running()) {
    for (const int slot : gang.slots) std::erase(snapshot.free_slots, slot);
  }
  for (const v1::Job& job : jobs) {
    if (job.state() != v1::JOB_STATE_QUEUED) continue;
    // After a restart with fewer slots, a job may no longer fit.
    const int workers = job.spec().resources().workers();
    if (const absl::Status fits = CheckFits(workers, options_.slots); fits.ok()) {
      snapshot.queue.push_back({job.id(), workers});
    } else {
      VT_RETURN_IF_ERROR(Fail(job.id(), fits));
    }
  }
  for (const auto& [job_id, slots] : Schedule(snapshot)) VT_RETURN_IF_ERROR(Start(job_id, slots));
  return absl::OkStatus();
}

absl::Status Supervisor::Start(const std::string& job_id, const std::vector<int>& slots) {
  // The intent is on disk first, so that no worker runs unknown to a restarted coordinator.
  VT_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Change(job_id, [](auto&, auto&) {
    return Entering(v1::JOB_STATE_RUNNING);
  }));
  if (job.state() != v1::JOB_STATE_RUNNING) return absl::OkStatus();  // Cancelled meanwhile.
  const absl::Status started =
      launcher_.Start({job_id, job.attempt(), slots, job.spec().resources().threads()});
  return started.ok() ? started : Fail(job_id, started);
}

absl::Status Supervisor::Fail(const std::string& job_id, const absl::Status& cause) {
  const auto fail = [&](const v1::Job& job, auto&) {
    const bool cancelled = job.state() == v1::JOB_STATE_CANCELLING;
    return Entering(cancelled ? v1::JOB_STATE_CANCELLED : v1::JOB_STATE_FAILED, cause.message());
  };
  return jobs_.Change(job_id, fail).status();
}

}  // namespace vtrain::server
