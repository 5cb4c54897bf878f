#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include <absl/time/time.h>

#include "server/metrics/named_values.h"
#include "server/metrics/scrape.h"
#include "server/metrics/step_ledger.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {

// Sums over a job's events. They depend on the log alone, so each coordinator finds the same.
class JobTally {
 public:
  struct Wait {
    absl::Time end;
    absl::Duration length;
  };

  // Takes each event once, in order. Returns the wait in the queue that a start ends.
  std::optional<Wait> Add(const v1::Event& event);
  // Of the last event added.
  int64_t cursor() const { return cursor_; }

  void WriteTo(Scrape& scrape, const Scrape::Labels& job, absl::Time now) const;

 private:
  static constexpr std::array<std::string_view, 4> kPhases{"forward", "backward", "communication",
                                                           "update"};
  static constexpr int64_t kStepsThatAValueStays = 100;

  std::optional<Wait> Enter(v1::JobState state, absl::Time time);
  void Start(int attempt, int step);
  void AddStep(const v1::StepCompleted& step);
  void WriteWork(Scrape& scrape, const Scrape::Labels& job) const;

  int64_t cursor_ = 0;
  v1::JobState state_ = v1::JOB_STATE_UNSPECIFIED;
  absl::Time state_since_;
  absl::Duration held_, queued_;  // Before the present state.
  int started_attempt_ = 0;
  double steps_ = 0, clips_ = 0, overflows_ = 0, not_finite_ = 0, rollbacks_ = 0, checkpoints_ = 0;
  double training_seconds_ = 0, data_wait_seconds_ = 0;
  std::array<double, kPhases.size()> phase_seconds_{};
  double lost_to_skips_ = 0, lost_to_rollbacks_ = 0, lost_to_restarts_ = 0, lost_at_end_ = 0;
  std::optional<absl::Time> checkpoint_time_;
  StepLedger ledger_;
  NamedValues step_values_{kStepsThatAValueStays};
  NamedValues scores_{1};
};

}  // namespace vtrain::server
