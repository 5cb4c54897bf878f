// The rules of a job's life. They have no effects beyond the edit.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "server/jobs/job_edit.h"
#include "server/launch/launcher.h"

namespace vtrain::server {

// What owners ask for. Asking twice is no error.
absl::Status Cancel(JobEdit& edit);
absl::Status Pause(JobEdit& edit);
absl::Status Resume(JobEdit& edit);
absl::Status SetPriority(JobEdit& edit, int priority);

absl::Status BeginAttempt(JobEdit& edit, const std::vector<int>& slots,
                          const std::string& token_hash);

// FAILED_PRECONDITION unless it is the job's present attempt.
absl::Status CheckAttempt(const v1::Job& job, int attempt);

// Appends those of a rank's events that are not stored yet.
template <typename Events>
void AppendNew(JobEdit& edit, int rank, const Events& events) {
  for (const v1::Event& event : events) {
    int64_t& last = (*edit.mutable_supervision().mutable_attempt()->mutable_last_sequence())[rank];
    if (event.sequence() <= last || event.has_state_changed()) continue;
    last = event.sequence();
    v1::Event stamped = event;
    stamped.set_attempt(edit.job().attempt());
    stamped.set_rank(rank);
    edit.Append(std::move(stamped));
  }
}

// Whether the job's workers should be saving and stopping.
bool MustStop(const JobRecord& record);

// Decides what follows an attempt: the end, a pause, or the queue, perhaps after a back-off.
absl::Status EndAttempt(JobEdit& edit, const GangExit& exit, absl::Time now);

}  // namespace vtrain::server
