#include "server/jobs/life_cycle.h"

#include <algorithm>

#include "common/job_state.h"
#include "common/status.h"
#include "common/text.h"
#include "common/worker_exit.h"

namespace vtrain::server {
namespace {

bool MayFollow(v1::JobState from, v1::JobState to) {
  switch (from) {
    case v1::JOB_STATE_UNSPECIFIED:
      return to == v1::JOB_STATE_QUEUED;
    case v1::JOB_STATE_QUEUED:
      return to == v1::JOB_STATE_RUNNING || to == v1::JOB_STATE_CANCELLED ||
             to == v1::JOB_STATE_FAILED;
    case v1::JOB_STATE_RUNNING:
      return to == v1::JOB_STATE_QUEUED || to == v1::JOB_STATE_CANCELLING ||
             to == v1::JOB_STATE_SUCCEEDED || to == v1::JOB_STATE_FAILED;
    case v1::JOB_STATE_CANCELLING:
      return to == v1::JOB_STATE_CANCELLED;
    default:
      return false;
  }
}

absl::Status ApplyState(const v1::Event& event, v1::Job& job) {
  const v1::JobState state = event.state_changed().state();
  if (!MayFollow(job.state(), state)) {
    return Refused("job ", job.id(), " is ", StateName(job.state()), " and cannot become ",
                   StateName(state));
  }
  job.set_state(state);
  job.set_message(event.state_changed().message());
  if (!job.has_create_time()) *job.mutable_create_time() = event.time();
  if (IsFinal(state)) *job.mutable_end_time() = event.time();
  if (state == v1::JOB_STATE_RUNNING) {
    job.set_attempt(event.attempt());
    if (!job.has_start_time()) *job.mutable_start_time() = event.time();
  }
  return absl::OkStatus();
}

// A rank that was killed could not report; what the others then say is only its echo.
std::string Cause(const GangExit::Rank& first, const std::string& reported) {
  if (first.status.signal == 0 && !reported.empty()) return reported;
  std::string cause = absl::StrCat("worker ", first.rank, " ", first.status.Describe());
  if (first.status.signal == SIGKILL) cause += ", which often means that memory ran out";
  if (!first.last_output.empty()) cause += ": " + first.last_output;
  return cause;
}

}  // namespace

absl::Status Apply(const v1::Event& event, v1::Job& job) {
  if (event.has_state_changed()) return ApplyState(event, job);
  if (event.has_training_started()) job.set_total_steps(event.training_started().total_steps());
  if (event.has_step()) *job.mutable_last_step() = event.step();
  if (event.has_evaluation()) *job.mutable_last_evaluation() = event.evaluation();
  if (event.has_checkpoint()) *job.mutable_last_checkpoint() = event.checkpoint();
  if (event.has_model_exported()) job.set_model_path(event.model_exported().path());
  return absl::OkStatus();
}

v1::StateChanged StateAfterExit(const v1::Job& job, const GangExit& exit,
                                const std::string& reported_failure, bool interrupted) {
  const auto first = std::ranges::find_if(
      exit.ranks, [](const GangExit::Rank& rank) { return !rank.status.Is(worker_exit::kDone); });
  const bool done = first == exit.ranks.end();
  // A worker that is still loading its libraries has no handler for SIGTERM, and nothing to save.
  const bool stopped =
      !done && (first->status.Is(worker_exit::kStopped) || first->status.signal == SIGTERM);
  const std::string cause = done || stopped ? "" : Cause(*first, reported_failure);
  if (job.state() == v1::JOB_STATE_CANCELLING) return Entering(v1::JOB_STATE_CANCELLED, cause);
  if (done) return Entering(v1::JOB_STATE_SUCCEEDED);
  if (interrupted) return Entering(v1::JOB_STATE_QUEUED, "the coordinator was stopped");
  if (stopped) return Entering(v1::JOB_STATE_QUEUED, "a worker was told to stop");
  return Entering(v1::JOB_STATE_FAILED, cause);
}

v1::StateChanged Entering(v1::JobState state, std::string_view message) {
  v1::StateChanged change;
  change.set_state(state);
  change.set_message(ValidUtf8(message));
  return change;
}

}  // namespace vtrain::server
