#include "server/jobs/life_cycle.h"

#include <algorithm>
#include <cmath>

#include "common/job_state.h"
#include "common/status.h"
#include "common/text.h"
#include "common/worker_exit.h"

namespace vtrain::server {
namespace {

struct Outcome {
  enum class Kind { kDone, kStopped, kUsersError, kFault };
  Kind kind;
  std::string cause;
};

// A rank that was killed could not report; what the others then say is only its echo.
std::string Cause(const GangExit::Rank& first, const std::string& reported) {
  if (first.out_of_memory) {
    return absl::StrCat("worker ", first.rank, " was killed because memory ran out; ",
                        worker_exit::kMemoryAdvice);
  }
  if (first.status.Is(worker_exit::kBadJob) && !first.last_output.empty()) return first.last_output;
  if (first.status.signal == 0 && !reported.empty()) return reported;
  std::string cause = absl::StrCat("worker ", first.rank, " ", first.status.Describe());
  if (!first.last_output.empty()) cause += ": " + first.last_output;
  return cause;
}

// The error that NCCL returns seldom says what it has warned of.
std::string NcclWarnings(const GangExit& exit) {
  for (const GangExit::Rank& rank : exit.ranks) {
    if (rank.nccl_warnings.empty()) continue;
    return absl::StrCat("; as worker ", rank.rank, " started, NCCL warned: ", rank.nccl_warnings);
  }
  return "";
}

Outcome OutcomeOf(const GangExit& exit, const state::v1::Attempt& attempt) {
  using enum Outcome::Kind;
  const auto first = std::ranges::find_if(
      exit.ranks, [](const GangExit::Rank& rank) { return !rank.status.Is(worker_exit::kDone); });
  if (exit.problem.empty() && first == exit.ranks.end()) return {kDone};
  if (exit.hopeless) return {kUsersError, exit.problem};
  if (!attempt.stall().empty()) return {kFault, attempt.stall() + NcclWarnings(exit)};
  if (!exit.problem.empty()) return {exit.blameless ? kStopped : kFault, exit.problem};
  if (first->Stopped()) return {kStopped};
  // A rank closes some connections as it unwinds, so its peers' echo may exit before it does.
  const auto last = first->MayBeEcho() ? exit.ranks.end() : first + 1;
  const auto hopeless = std::find_if(first, last, [](const GangExit::Rank& rank) {
    return rank.status.Is(worker_exit::kBadJob) || rank.out_of_memory;
  });
  if (hopeless != last) return {kUsersError, Cause(*hopeless, attempt.failure())};
  return {kFault, Cause(*first, attempt.failure()) + NcclWarnings(exit)};
}

absl::Status Restart(JobEdit& edit, const std::string& cause, absl::Time now) {
  v1::Job& job = edit.mutable_job();
  state::v1::Supervision& record = edit.mutable_supervision();
  // Redoing steps is no progress, or a crash at one step would be retried for ever.
  const int step = job.last_step().step(), checkpoint = job.last_checkpoint().step();
  if (step > record.furthest_step() || checkpoint > record.furthest_checkpoint()) {
    record.set_failures_in_a_row(0);
  }
  record.set_furthest_step(std::max(step, record.furthest_step()));
  record.set_furthest_checkpoint(std::max(checkpoint, record.furthest_checkpoint()));
  job.set_failures(job.failures() + 1);
  const int restarts = record.failures_in_a_row();
  const int allowed = job.spec().recovery().max_restarts();
  if (restarts >= allowed) {
    return edit.Enter(v1::JOB_STATE_FAILED,
                      restarts == 0
                          ? cause
                          : absl::StrCat(cause, "; gave up after ", Counted(restarts, "restart"),
                                         " without progress (recovery.max_restarts)"));
  }
  constexpr double kLongestBackOffSeconds = 60;
  const double seconds =
      restarts == 0 ? 0 : std::min(kLongestBackOffSeconds, std::exp2(restarts - 1));
  record.set_failures_in_a_row(restarts + 1);
  record.set_not_before(seconds == 0 ? 0 : absl::ToUnixMillis(now + absl::Seconds(seconds)));
  return edit.Enter(v1::JOB_STATE_QUEUED,
                    absl::StrCat(cause, "; restart ", restarts + 1, " of ", allowed));
}

}  // namespace

absl::Status Cancel(JobEdit& edit) {
  const v1::JobState state = edit.job().state();
  if (state == v1::JOB_STATE_CANCELLING || state == v1::JOB_STATE_CANCELLED) {
    return absl::OkStatus();
  }
  return edit.Enter(HasWorkers(state) ? v1::JOB_STATE_CANCELLING : v1::JOB_STATE_CANCELLED);
}

absl::Status Pause(JobEdit& edit) {
  const v1::JobState state = edit.job().state();
  if (state == v1::JOB_STATE_PAUSING || state == v1::JOB_STATE_PAUSED) return absl::OkStatus();
  return edit.Enter(HasWorkers(state) ? v1::JOB_STATE_PAUSING : v1::JOB_STATE_PAUSED);
}

absl::Status Resume(JobEdit& edit) {
  const v1::JobState state = edit.job().state();
  if (state == v1::JOB_STATE_QUEUED || state == v1::JOB_STATE_RUNNING) return absl::OkStatus();
  if (state == v1::JOB_STATE_PAUSING) {
    // Its workers may have been told already.
    edit.mutable_supervision().mutable_attempt()->set_stop_reason("it was paused and resumed");
    return edit.Enter(v1::JOB_STATE_RUNNING);
  }
  if (state != v1::JOB_STATE_PAUSED) {
    return Refused("job ", edit.job().id(), " is ", StateName(state),
                   "; submit its spec again to go on from its last checkpoint");
  }
  // It gave up its place, and may not preempt those that took it.
  edit.mutable_supervision().clear_ticket();
  edit.mutable_supervision().clear_not_before();
  return edit.Enter(v1::JOB_STATE_QUEUED, "it was resumed");
}

absl::Status SetPriority(JobEdit& edit, int priority) {
  const v1::Job& job = edit.job();
  if (IsFinal(job.state())) return Refused("job ", job.id(), " is ", StateName(job.state()));
  if (job.priority() == priority) return absl::OkStatus();
  edit.mutable_job().set_priority(priority);
  // A ticket is a place among the jobs of one priority.
  if (!HasWorkers(job.state())) edit.mutable_supervision().clear_ticket();
  edit.Notice(absl::StrCat("its priority is now ", priority));
  return absl::OkStatus();
}

absl::Status BeginAttempt(JobEdit& edit, const std::vector<int>& slots,
                          const std::string& token_hash) {
  if (edit.job().state() != v1::JOB_STATE_QUEUED) return Refused("it has left the queue");
  v1::Job& job = edit.mutable_job();
  job.set_attempt(job.attempt() + 1);
  job.mutable_slots()->Assign(slots.begin(), slots.end());
  edit.mutable_supervision().mutable_attempt()->set_token_hash(token_hash);
  return edit.Enter(v1::JOB_STATE_RUNNING);
}

absl::Status CheckAttempt(const v1::Job& job, int attempt) {
  if (HasWorkers(job.state()) && job.attempt() == attempt) return absl::OkStatus();
  return Refused("attempt ", attempt, " of job ", job.id(), " is not running");
}

bool MustStop(const JobRecord& record) {
  const state::v1::Attempt& attempt = record.supervision.attempt();
  return record.job.state() != v1::JOB_STATE_RUNNING || !attempt.stop_reason().empty() ||
         !attempt.stall().empty();
}

absl::Status EndAttempt(JobEdit& edit, const GangExit& exit, absl::Time now) {
  using enum Outcome::Kind;
  VT_RETURN_IF_ERROR(CheckAttempt(edit.job(), exit.attempt));
  for (int rank = 0; const auto& events : exit.last_events) AppendNew(edit, rank++, events);
  const state::v1::Attempt attempt = edit.supervision().attempt();
  edit.mutable_supervision().clear_attempt();
  edit.mutable_job().clear_slots();
  const auto [kind, cause] = OutcomeOf(exit, attempt);
  const v1::JobState state = edit.job().state();
  if (state == v1::JOB_STATE_CANCELLING) return edit.Enter(v1::JOB_STATE_CANCELLED, cause);
  if (kind == kDone) return edit.Enter(v1::JOB_STATE_SUCCEEDED);
  if (kind == kUsersError) return edit.Enter(v1::JOB_STATE_FAILED, cause);
  if (state == v1::JOB_STATE_PAUSING) return edit.Enter(v1::JOB_STATE_PAUSED, cause);
  if (const std::string& reason = attempt.stop_reason(); !reason.empty()) {
    return edit.Enter(v1::JOB_STATE_QUEUED, cause.empty() ? reason : reason + "; " + cause);
  }
  if (kind == kFault) return Restart(edit, cause, now);
  if (exit.pause > absl::ZeroDuration()) {
    edit.mutable_supervision().set_not_before(absl::ToUnixMillis(now + exit.pause));
  }
  return edit.Enter(v1::JOB_STATE_QUEUED, cause.empty() ? "a worker was told to stop" : cause);
}

}  // namespace vtrain::server
