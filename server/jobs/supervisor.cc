#include "server/jobs/supervisor.h"

#include <algorithm>
#include <set>

#include "common/job_state.h"
#include "common/status.h"
#include "server/jobs/life_cycle.h"

namespace vtrain::server {
namespace {

// Between rounds, only exits and changes to the table are acted on.
constexpr absl::Duration kRoundInterval = absl::Milliseconds(250);
// A stuck gang cannot save, but a hard kill can fault the GPUs of its NVLink peers.
constexpr absl::Duration kGraceAfterStall = absl::Seconds(1);
// A process that outlasts SIGKILL by this is stuck in the kernel, on a dead mount or GPU.
constexpr absl::Duration kTimeToDie = absl::Minutes(1);
// Pods that take longer to start are worth a notice, for those who only follow the job's events.
constexpr absl::Duration kUsualPlacement = absl::Seconds(30);

}  // namespace

absl::Status Supervisor::Reconcile(absl::Time now) {
  awake_ += std::clamp(now - last_call_.value_or(now), absl::ZeroDuration(), absl::Seconds(1));
  last_call_ = now;
  absl::Status status = RecordExits(now);
  for (const std::string& id : bulletin_.TakeSaveRequests()) {
    launcher_.Send(id, Launcher::Signal::kSave);
  }
  const int64_t revision = jobs_.revision();
  const bool changed = std::exchange(revision_seen_, revision) != revision;
  if (!changed && awake_ - last_round_ < kRoundInterval) return status;
  const absl::Duration elapsed = awake_ - std::exchange(last_round_, awake_);
  status.Update(RequeueJobsWithoutGang(now));
  if (status.ok() && !draining_) status = dispatcher_.Dispatch(now, elapsed, unkillable_);
  for (const Gang& gang : launcher_.Running()) status.Update(Control(gang));
  return status;
}

absl::Status Supervisor::RecordExits(absl::Time now) {
  for (const GangExit& exit : launcher_.Exits()) {
    const absl::Status status =
        jobs_.Update(exit.job_id, [&](JobEdit& edit) { return EndAttempt(edit, exit, now); })
            .status();
    // An earlier coordinator may have recorded it, and died before it could forget the gang.
    if (!status.ok() && !absl::IsFailedPrecondition(status) && !absl::IsNotFound(status)) {
      return status;
    }
    launcher_.Forget(exit.job_id);
    bulletin_.ForgetWorkers(exit.job_id);
    watched_.erase(exit.job_id);
    unkillable_.erase(exit.job_id);
  }
  return absl::OkStatus();
}

absl::Status Supervisor::RequeueJobsWithoutGang(absl::Time now) {
  std::set<std::pair<std::string, int>> attempts;
  for (const Gang& gang : launcher_.Running()) attempts.emplace(gang.job_id, gang.attempt);
  for (const JobTable::Snapshot& record : jobs_.Unfinished()) {
    const v1::Job& job = record->job;
    if (!HasWorkers(job.state()) || attempts.contains({job.id(), job.attempt()})) continue;
    const GangExit exit{job.id(), job.attempt(), {}, "the coordinator was restarted", true};
    VT_RETURN_IF_ERROR(
        jobs_.Update(job.id(), [&](JobEdit& edit) { return EndAttempt(edit, exit, now); })
            .status());
  }
  return absl::OkStatus();
}

absl::Status Supervisor::NoteSlowPlacement(const Gang& gang, Watched& watched) {
  if (!watched.waiting_since) watched.waiting_since = awake_;
  if (awake_ - *watched.waiting_since < kUsualPlacement) return absl::OkStatus();
  watched.waiting_since = absl::InfiniteDuration();
  const auto tell = [&](JobEdit& edit) {
    edit.Notice("waiting: " + gang.waiting);
    return absl::OkStatus();
  };
  return jobs_.Update(gang.job_id, tell).status();
}

// Records whatever new reason there is to end the attempt.
absl::Status Supervisor::Examine(const Gang& gang, const JobRecord& record, Watched& watched) {
  if (!gang.waiting.empty()) {
    watched.watchdog.reset();
    return NoteSlowPlacement(gang, watched);
  }
  if (!watched.watchdog) {
    watched.watchdog.emplace(record.job.spec().recovery(), record.job.slots_size(), awake_,
                             gang.adopted && !record.supervision.attempt().last_sequence().empty());
  }
  const Heartbeats heartbeats = bulletin_.HeartbeatsOf(record.job);
  std::string stall = watched.watchdog->FindStall(heartbeats, awake_);
  if (stall.empty() && watched.told_to_stop &&
      awake_ - std::max(*watched.told_to_stop, watched.watchdog->last_saving()) >= stop_grace_) {
    stall = absl::StrCat("its workers did not stop within ", absl::FormatDuration(stop_grace_),
                         ", so the steps since its last checkpoint are lost");
  }
  const std::string straggler = watched.watchdog->FindStraggler(heartbeats, awake_);
  const bool newly_stalled = !stall.empty() && record.supervision.attempt().stall().empty();
  const bool drained = draining_ && !MustStop(record);
  // This coordinator may number the GPUs of an adopted gang differently.
  const bool moved = std::ssize(gang.slots) == record.job.slots_size() &&
                     !std::ranges::equal(gang.slots, record.job.slots());
  if (!newly_stalled && !drained && !moved && straggler.empty()) return absl::OkStatus();
  if (newly_stalled && !watched.stalled) watched.stalled = awake_;
  const auto note = [&](JobEdit& edit) {
    state::v1::Attempt& attempt = *edit.mutable_supervision().mutable_attempt();
    if (newly_stalled) attempt.set_stall(stall);
    if (drained) attempt.set_stop_reason("the coordinator was stopped");
    if (moved) edit.mutable_job().mutable_slots()->Assign(gang.slots.begin(), gang.slots.end());
    if (!straggler.empty()) edit.Notice(straggler);
    return absl::OkStatus();
  };
  return jobs_.Update(gang.job_id, note).status();
}

absl::Status Supervisor::Control(const Gang& gang) {
  Watched& watched = watched_[gang.job_id];
  bulletin_.SetHindrance(gang.job_id, gang.attempt, gang.waiting);
  const JobTable::Snapshot record = jobs_.FindUnfinished(gang.job_id);
  const bool wanted = record != nullptr && CheckAttempt(record->job, gang.attempt).ok();
  // A gang is stopped even if the reason cannot be stored.
  const absl::Status examined = wanted ? Examine(gang, *record, watched) : absl::OkStatus();
  if (wanted && !record->supervision.attempt().stall().empty() && !watched.stalled) {
    watched.stalled = awake_;
  }
  if (wanted && !draining_ && !watched.stalled && !MustStop(*record)) return examined;
  if (!watched.told_to_stop) watched.told_to_stop = awake_;
  const bool overdue = watched.stalled ? awake_ - *watched.stalled >= kGraceAfterStall
                                       : !wanted && awake_ - *watched.told_to_stop >= stop_grace_;
  // Said again each round, since a gang that is only just starting may miss it.
  launcher_.Send(gang.job_id, overdue ? Launcher::Signal::kKill : Launcher::Signal::kSaveAndStop);
  if (overdue && !watched.killed) watched.killed = awake_;
  if (!overdue || awake_ - *watched.killed < kTimeToDie ||
      !unkillable_.insert(gang.job_id).second || !wanted) {
    return examined;
  }
  const auto tell = [&](JobEdit& edit) {
    edit.Notice(gang.unseen.empty()
                    ? "its workers cannot be killed, and keep their slots; check the machine's "
                      "GPUs and mounts"
                    : "its workers keep their slots until their end can be seen: " + gang.unseen);
    return absl::OkStatus();
  };
  return jobs_.Update(gang.job_id, tell).status();
}

}  // namespace vtrain::server
