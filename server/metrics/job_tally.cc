#include "server/metrics/job_tally.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/job_state.h"

namespace vtrain::server {
namespace {

absl::Time TimeOf(const v1::Event& event) {
  return absl::FromUnixSeconds(event.time().seconds()) + absl::Nanoseconds(event.time().nanos());
}

// One bad value would spoil a counter for good.
double Countable(double value) { return std::isfinite(value) && value > 0 ? value : 0; }

// The clock may have been set back.
absl::Duration Between(absl::Time start, absl::Time end) {
  return std::max(end - start, absl::ZeroDuration());
}

bool MayBeOverflow(const v1::StepCompleted& step) {
  return std::isfinite(step.loss()) && std::ranges::any_of(step.metrics(), [](const auto& entry) {
           return entry.first.ends_with("loss_scale");
         });
}

}  // namespace

std::optional<JobTally::Wait> JobTally::Add(const v1::Event& event) {
  cursor_ = event.cursor();
  if (event.has_state_changed()) return Enter(event.state_changed().state(), TimeOf(event));
  if (event.has_training_started()) Start(event.attempt(), event.training_started().step());
  if (event.has_step()) AddStep(event.step());
  if (event.has_evaluation()) scores_.Note(event.evaluation().metrics());
  if (event.has_checkpoint()) {
    ++checkpoints_;
    checkpoint_time_ = TimeOf(event);
    ledger_.NoteSaved(event.checkpoint().step());
  }
  return std::nullopt;
}

std::optional<JobTally::Wait> JobTally::Enter(v1::JobState state, absl::Time time) {
  const absl::Duration length = Between(std::exchange(state_since_, time), time);
  const v1::JobState before = std::exchange(state_, state);
  if (HasWorkers(before)) held_ += length;
  if (state == v1::JOB_STATE_FAILED || state == v1::JOB_STATE_CANCELLED) {
    lost_at_end_ = ledger_.DropUnsaved();
  }
  if (before != v1::JOB_STATE_QUEUED) return std::nullopt;
  queued_ += length;
  return HasWorkers(state) ? std::optional(Wait{time, length}) : std::nullopt;
}

// Only now is it known what a crash has cost: the newest checkpoint may have been damaged.
void JobTally::Start(int attempt, int step) {
  const bool rollback = std::exchange(started_attempt_, attempt) == attempt;
  if (rollback) ++rollbacks_;
  (rollback ? lost_to_rollbacks_ : lost_to_restarts_) += ledger_.RewindTo(step);
}

void JobTally::AddStep(const v1::StepCompleted& step) {
  const double seconds = Countable(step.step_seconds());
  ++steps_;
  clips_ += Countable(step.clips());
  training_seconds_ += seconds;
  data_wait_seconds_ += Countable(step.data_wait_seconds());
  for (size_t phase = 0; phase < kPhases.size(); ++phase) {
    const auto found = step.metrics().find(absl::StrCat(kPhases[phase], "_seconds"));
    if (found != step.metrics().end()) phase_seconds_[phase] += Countable(found->second);
  }
  step_values_.Note(step.metrics());
  if (!step.metrics().contains("skipped")) return ledger_.Add(step.step(), seconds);
  ++(MayBeOverflow(step) ? overflows_ : not_finite_);
  lost_to_skips_ += seconds;
}

void JobTally::WriteTo(Scrape& scrape, const Scrape::Labels& job, absl::Time now) const {
  const double in_state = absl::ToDoubleSeconds(Between(state_since_, now));
  const double waiting = state_ == v1::JOB_STATE_QUEUED ? in_state : 0;
  scrape.Gauge("job_waiting_seconds", "Length of the present wait in the queue", job, waiting);
  scrape.Counter("job_queued_seconds_total", "Time in the queue", job,
                 absl::ToDoubleSeconds(queued_) + waiting);
  // There may be thousands that have never run.
  if (!HasWorkers(state_) && held_ == absl::ZeroDuration()) return;
  scrape.Counter("job_held_seconds_total", "Time for which the job has held slots", job,
                 absl::ToDoubleSeconds(held_) + (HasWorkers(state_) ? in_state : 0));
  WriteWork(scrape, job);
  scrape.Counter("job_checkpoints_total", "Checkpoints written", job, checkpoints_);
  if (checkpoint_time_) {
    scrape.Gauge("job_checkpoint_timestamp_seconds", "When the last checkpoint was whole", job,
                 absl::ToDoubleSeconds(*checkpoint_time_ - absl::UnixEpoch()));
  }
  for (const auto& [name, value] : step_values_.Current()) {
    scrape.Gauge("job_metric", "Other values of the last steps", With(job, "metric", name), value);
  }
  for (const auto& [name, value] : scores_.Current()) {
    scrape.Gauge("job_evaluation", "Scores of the last evaluation", With(job, "metric", name),
                 value);
  }
  scrape.Gauge("job_omitted_metrics", "Values and scores that have no series", job,
               step_values_.omitted() + scores_.omitted());
}

void JobTally::WriteWork(Scrape& scrape, const Scrape::Labels& job) const {
  scrape.Counter("job_steps_total", "Steps taken, kept or not", job, steps_);
  scrape.Counter("job_clips_total", "Clips in those steps", job, clips_);
  scrape.Counter("job_training_seconds_total", "Time in those steps", job, training_seconds_);
  const auto add_phase = [&](std::string_view phase, double seconds) {
    scrape.Counter("job_phase_seconds_total", "Rank 0's time in each phase of a step",
                   With(job, "phase", phase), seconds);
  };
  add_phase("data_wait", data_wait_seconds_);
  for (size_t i = 0; i < kPhases.size(); ++i) add_phase(kPhases[i], phase_seconds_[i]);
  for (const auto& [reason, count] :
       {std::pair{"overflow", overflows_}, {"not_finite", not_finite_}}) {
    scrape.Counter("job_skipped_steps_total", "Steps whose update was refused",
                   With(job, "reason", reason), count);
  }
  scrape.Counter("job_rollbacks_total", "Returns to a checkpoint after skipped steps", job,
                 rollbacks_);
  for (const auto& [reason, seconds] : {std::pair{"skip", lost_to_skips_},
                                        {"rollback", lost_to_rollbacks_},
                                        {"restart", lost_to_restarts_},
                                        {"end", lost_at_end_}}) {
    scrape.Counter("job_lost_seconds_total", "Time in steps that were not kept",
                   With(job, "reason", reason), seconds);
  }
  scrape.Gauge("job_kept_seconds", "Time in steps that are kept", job, ledger_.kept_seconds());
  scrape.Gauge("job_unsaved_seconds", "The part of that time that no checkpoint holds yet", job,
               ledger_.unsaved_seconds());
}

}  // namespace vtrain::server
