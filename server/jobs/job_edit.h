#pragma once

#include <string_view>
#include <utility>

#include <absl/status/status.h>

#include "server/store/job_store.h"

namespace vtrain::server {

// A change to one job, before it is stored. It keeps the job's summary in step with its events.
class JobEdit {
 public:
  explicit JobEdit(JobRecord record) : record_(std::move(record)) {}

  const v1::Job& job() const { return record_.job; }
  const state::v1::Supervision& supervision() const { return record_.supervision; }
  v1::Job& mutable_job() { return Touch().job; }
  state::v1::Supervision& mutable_supervision() { return Touch().supervision; }

  // A change of state that the life cycle lacks is refused.
  absl::Status Enter(v1::JobState state, std::string_view message = "");
  void Notice(std::string_view message);
  void NoteIndexProgress(const v1::IndexProgress& progress);
  // For any event but a change of state.
  void Append(v1::Event event);

  bool changed() const { return changed_; }
  JobChange Take() { return {std::make_shared<JobRecord>(std::move(record_)), std::move(events_)}; }

 private:
  JobRecord& Touch() {
    changed_ = true;
    return record_;
  }
  v1::Event OwnEvent() const;

  JobRecord record_;
  std::vector<v1::Event> events_;
  bool changed_ = false;
};

}  // namespace vtrain::server
