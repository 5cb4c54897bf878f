#include "server/jobs/dispatcher.h"

#include <limits>

#include "common/spec_combinations.h"
#include "common/status.h"
#include "common/text.h"
#include "server/auth/token.h"
#include "server/jobs/life_cycle.h"

namespace vtrain::server {
namespace {

Contender ContenderOf(const JobRecord& record) {
  return {record.job.id(), record.job.owner(), record.job.priority(), record.supervision.ticket()};
}

absl::Duration BackOffLeft(const JobRecord& record, absl::Time now) {
  return absl::FromUnixMillis(record.supervision.not_before()) - now;
}

// An owner may have paused, cancelled or deleted the job since the survey.
absl::Status UnlessOvertaken(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) || absl::IsNotFound(status) ? absl::OkStatus() : status;
}

std::string Explain(const Plan::Wait& wait, int slots, absl::Duration back_off) {
  if (wait.cause == Plan::Wait::Cause::kBackingOff) {
    return absl::StrCat("it restarts in ",
                        absl::FormatDuration(absl::Ceil(back_off, absl::Seconds(1))),
                        ", since its last attempt went wrong");
  }
  // The GPUs that are missing since a restart may come back.
  if (wait.needed > slots) {
    return absl::StrCat("it needs ", wait.needed, " slots, and the server now has only ", slots);
  }
  if (wait.cause == Plan::Wait::Cause::kSlotsBeingFreed) {
    return "it starts when the jobs on its slots have saved and stopped";
  }
  return absl::StrCat(
      "it needs ", Counted(wait.needed, "slot"), ", and ", wait.available, " of ", slots,
      wait.available == 1 ? " is" : " are", " free; ",
      wait.ahead == 0 ? "it is first in line" : Counted(wait.ahead, "job") + " ahead of it");
}

}  // namespace

absl::Status Dispatcher::Dispatch(absl::Time now, absl::Duration elapsed,
                                  const std::set<std::string>& unkillable) {
  std::map<std::string, std::string> not_indexed = indexer_.Advance(now);
  ClusterSnapshot snapshot = Survey(now, unkillable);
  std::map<std::string, int> held;
  for (const ClusterSnapshot::Running& job : snapshot.running) {
    if (!job.owner.empty()) held[job.owner] += static_cast<int>(job.slots.size());
  }
  usage_.Add(held, absl::ToChronoNanoseconds(elapsed));
  snapshot.recent_slots = usage_.Averages();
  const Plan plan = Schedule(snapshot);
  // Tickets first, so that a crash cannot lose the claim of a job that was overtaken.
  VT_RETURN_IF_ERROR(NoteWaits(plan.waits, now, std::move(not_indexed)));
  for (const auto& preemption : plan.preemptions) {
    VT_RETURN_IF_ERROR(UnlessOvertaken(Preempt(preemption)));
  }
  for (const auto& start : plan.starts) VT_RETURN_IF_ERROR(UnlessOvertaken(Start(start, now)));
  return absl::OkStatus();
}

ClusterSnapshot Dispatcher::Survey(absl::Time now, const std::set<std::string>& unkillable) const {
  ClusterSnapshot snapshot{.slots = slots_};
  std::set<std::string> with_gang;
  for (const Gang& gang : launcher_.Running()) {
    with_gang.insert(gang.job_id);
    if (unkillable.contains(gang.job_id)) {
      snapshot.running.push_back({{gang.job_id, "", std::numeric_limits<int>::max()}, gang.slots});
      continue;
    }
    const JobTable::Snapshot record = jobs_.FindUnfinished(gang.job_id);
    const bool wanted = record != nullptr && CheckAttempt(record->job, gang.attempt).ok();
    snapshot.running.push_back({wanted ? ContenderOf(*record) : Contender{gang.job_id}, gang.slots,
                                !wanted || MustStop(*record)});
  }
  for (const JobTable::Snapshot& record : jobs_.Unfinished()) {
    const v1::Job& job = record->job;
    if (job.state() != v1::JOB_STATE_QUEUED || with_gang.contains(job.id()) ||
        record->supervision.awaits_index()) {
      continue;
    }
    snapshot.queue.push_back({ContenderOf(*record), spec::WorkerCounts(job.spec()),
                              BackOffLeft(*record, now) > absl::ZeroDuration()});
  }
  return snapshot;
}

absl::Status Dispatcher::NoteWaits(const std::vector<Plan::Wait>& waits, absl::Time now,
                                   std::map<std::string, std::string> reasons) {
  for (const Plan::Wait& wait : waits) {
    const JobTable::Snapshot record = jobs_.FindUnfinished(wait.job_id);
    if (record == nullptr) continue;
    reasons[wait.job_id] = Explain(wait, slots_, BackOffLeft(*record, now));
    if (record->supervision.ticket() == wait.ticket) continue;
    const auto store_ticket = [&](JobEdit& edit) {
      if (edit.job().state() == v1::JOB_STATE_QUEUED) {
        edit.mutable_supervision().set_ticket(wait.ticket);
      }
      return absl::OkStatus();
    };
    VT_RETURN_IF_ERROR(UnlessOvertaken(jobs_.Update(wait.job_id, store_ticket).status()));
  }
  bulletin_.SetWaitingReasons(std::move(reasons));
  return absl::OkStatus();
}

absl::Status Dispatcher::Preempt(const Plan::Preemption& preemption) {
  const auto stop = [&](JobEdit& edit) {
    edit.mutable_supervision().mutable_attempt()->set_stop_reason("it was preempted by " +
                                                                  preemption.for_job_id);
    if (!preemption.keeps_ticket) edit.mutable_supervision().clear_ticket();
    edit.Notice("saving a checkpoint, to make way for " + preemption.for_job_id);
    return absl::OkStatus();
  };
  return jobs_.Update(preemption.job_id, stop).status();
}

absl::Status Dispatcher::Start(const Plan::Start& start, absl::Time now) {
  // The intent is on disk first, so that no worker runs unknown to a restarted coordinator.
  const std::string token = NewToken();
  VT_ASSIGN_OR_RETURN(const JobTable::Snapshot record,
                      jobs_.Update(start.job_id, [&](JobEdit& edit) {
                        edit.mutable_supervision().set_ticket(start.ticket);
                        return BeginAttempt(edit, start.slots, HashOf(token));
                      }));
  const v1::Job& job = record->job;
  const absl::Status started =
      launcher_.Start({job.id(), job.attempt(), start.slots},
                      {job.spec().resources().threads(), token, roots_.For(job.owner()),
                       job.spec().name(), job.owner()});
  if (started.ok()) return started;
  const GangExit exit{job.id(), job.attempt(), {}, std::string(started.message())};
  return jobs_.Update(job.id(), [&](JobEdit& edit) { return EndAttempt(edit, exit, now); })
      .status();
}

}  // namespace vtrain::server
