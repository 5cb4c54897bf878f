#include "server/jobs/job_edit.h"

#include <algorithm>
#include <vector>

#include <google/protobuf/util/time_util.h>

#include "common/job_state.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::server {
namespace {

std::vector<v1::JobState> StatesAfter(v1::JobState state) {
  using enum v1::JobState;
  switch (state) {
    case JOB_STATE_UNSPECIFIED:
      return {JOB_STATE_QUEUED};
    case JOB_STATE_QUEUED:
      return {JOB_STATE_RUNNING, JOB_STATE_PAUSED, JOB_STATE_CANCELLED, JOB_STATE_FAILED};
    case JOB_STATE_RUNNING:
      return {JOB_STATE_QUEUED, JOB_STATE_PAUSING, JOB_STATE_CANCELLING, JOB_STATE_SUCCEEDED,
              JOB_STATE_FAILED};
    case JOB_STATE_PAUSING:
      return {JOB_STATE_PAUSED, JOB_STATE_RUNNING, JOB_STATE_CANCELLING, JOB_STATE_SUCCEEDED,
              JOB_STATE_FAILED};
    case JOB_STATE_PAUSED:
      return {JOB_STATE_QUEUED, JOB_STATE_CANCELLED};
    case JOB_STATE_CANCELLING:
      return {JOB_STATE_CANCELLED};
    default:
      return {};
  }
}

}  // namespace

v1::Event JobEdit::OwnEvent() const {
  v1::Event event;
  *event.mutable_time() = google::protobuf::util::TimeUtil::GetCurrentTime();
  event.set_attempt(job().attempt());
  return event;
}

absl::Status JobEdit::Enter(v1::JobState state, std::string_view message) {
  if (std::ranges::count(StatesAfter(job().state()), state) == 0) {
    if (IsFinal(job().state())) {
      return Refused("job ", job().id(), " has already ",
                     job().state() == v1::JOB_STATE_CANCELLED ? "been " : "",
                     StateName(job().state()));
    }
    return Refused("job ", job().id(), " is ", StateName(job().state()), " and cannot become ",
                   StateName(state));
  }
  v1::Event event = OwnEvent();
  event.mutable_state_changed()->set_state(state);
  event.mutable_state_changed()->set_message(ValidUtf8(message));
  v1::Job& job = mutable_job();
  job.set_state(state);
  job.set_message(event.state_changed().message());
  if (!job.has_create_time()) *job.mutable_create_time() = event.time();
  if (HasWorkers(state) && !job.has_start_time()) *job.mutable_start_time() = event.time();
  if (IsFinal(state)) *job.mutable_end_time() = event.time();
  Append(std::move(event));
  return absl::OkStatus();
}

void JobEdit::Notice(std::string_view message) {
  v1::Event event = OwnEvent();
  event.mutable_notice()->set_message(ValidUtf8(message));
  Append(std::move(event));
}

void JobEdit::NoteIndexProgress(const v1::IndexProgress& progress) {
  v1::Event event = OwnEvent();
  *event.mutable_index_progress() = progress;
  Append(std::move(event));
}

void JobEdit::Append(v1::Event event) {
  v1::Job& job = mutable_job();
  if (event.has_training_started()) job.set_total_steps(event.training_started().total_steps());
  if (event.has_step()) *job.mutable_last_step() = event.step();
  if (event.has_evaluation()) *job.mutable_last_evaluation() = event.evaluation();
  if (event.has_checkpoint()) *job.mutable_last_checkpoint() = event.checkpoint();
  if (event.has_model_exported()) job.set_model_path(event.model_exported().path());
  event.set_job_id(job.id());
  event.set_cursor(++record_.last_cursor);
  events_.push_back(std::move(event));
}

}  // namespace vtrain::server
