#include "server/jobs/indexer.h"

#include <algorithm>

#include "common/file_system.h"
#include "common/progress_bar.h"
#include "common/status.h"

namespace vtrain::server {
namespace {

bool AwaitsIndex(const JobRecord& record) {
  return record.job.state() == v1::JOB_STATE_QUEUED && record.supervision.awaits_index();
}

}  // namespace

absl::StatusOr<IndexProcess> StartIndexing(const std::filesystem::path& program,
                                           const v1::JobSpec& spec, const PathRoots& roots,
                                           std::optional<int> patience_seconds) {
  std::vector<std::string> flags = roots.Flags();
  const auto checkpoints = ListFolder(std::filesystem::path(spec.output()) / "checkpoints");
  // A run that resumes has frozen its training data.
  if (checkpoints.ok() && !checkpoints->empty()) flags.emplace_back("--only-validation");
  if (patience_seconds) flags.push_back(absl::StrCat("--patience-seconds=", *patience_seconds));
  return IndexProcess::Start(program, spec, flags);
}

std::map<std::string, std::string> Indexer::Advance(absl::Time now) {
  std::erase_if(tasks_, [&](auto& entry) { return !Advance(tasks_.at(entry.first), now); });
  std::map<std::string, std::string> reasons;
  for (const JobTable::Snapshot& record : jobs_.Unfinished()) {
    const v1::Job& job = record->job;
    if (!AwaitsIndex(*record)) continue;
    if (!tasks_.contains(job.owner())) {
      absl::StatusOr<IndexProcess> process =
          StartIndexing(program_, job.spec(), roots_.For(job.owner()));
      if (process.ok()) {
        tasks_.emplace(job.owner(), Task{job.id(), *std::move(process)});
      } else {
        Conclude(job.id(), process.status());
      }
    }
    const auto task = tasks_.find(job.owner());
    std::string& reason = reasons[job.id()] = "its data is being indexed";
    if (task == tasks_.end()) continue;
    const v1::IndexProgress& progress = task->second.progress;
    if (task->second.job_id != job.id()) {
      reason = "its data will be indexed after that of " + task->second.job_id;
    } else if (progress.files() > 0) {
      absl::StrAppend(&reason, " ", ProgressBar(progress.files_done(), progress.files()));
    }
  }
  return reasons;
}

bool Indexer::Advance(Task& task, absl::Time now) {
  constexpr absl::Duration kEventInterval = absl::Seconds(5);
  const JobTable::Snapshot record = jobs_.FindUnfinished(task.job_id);
  if (record == nullptr || !AwaitsIndex(*record)) return false;
  std::optional<absl::Status> outcome = task.process.Poll();
  const std::optional<v1::IndexProgress> moved = task.process.TakeProgress();
  if (moved) task.progress = *moved;
  // Counted in rounds, each of a second at most, so that a frozen coordinator blames nobody.
  const absl::Duration passed = now - std::exchange(task.last_look, now);
  task.still = moved ? absl::ZeroDuration() : task.still + std::min(passed, absl::Seconds(1));
  if (const int deadline = record->job.spec().recovery().start_seconds();
      !outcome && task.still > absl::Seconds(deadline)) {
    outcome = Invalid("indexing made no progress for ", deadline,
                      " s (recovery.start_seconds); check the data's mounts");
  }
  const bool finished = outcome && outcome->ok() && task.progress.files() > 0;
  if (finished) task.progress.set_files_done(task.progress.files());
  if (finished || (moved && now - task.last_event >= kEventInterval)) {
    task.last_event = now;
    const auto report = [&](JobEdit& edit) {
      if (edit.job().state() == v1::JOB_STATE_QUEUED) edit.NoteIndexProgress(task.progress);
      return absl::OkStatus();
    };
    jobs_.Update(task.job_id, report).IgnoreError();
  }
  if (outcome) Conclude(task.job_id, *outcome);
  return !outcome;
}

// Whatever else went wrong, the workers' own look at the data will meet it again, and say so.
void Indexer::Conclude(const std::string& job_id, const absl::Status& outcome) {
  const auto conclude = [&](JobEdit& edit) {
    if (edit.job().state() != v1::JOB_STATE_QUEUED) return absl::OkStatus();
    if (absl::IsInvalidArgument(outcome))
      return edit.Enter(v1::JOB_STATE_FAILED, outcome.message());
    edit.mutable_supervision().clear_awaits_index();
    return absl::OkStatus();
  };
  // If this cannot be stored, the next round starts over from the cache.
  jobs_.Update(job_id, conclude).IgnoreError();
}

}  // namespace vtrain::server
