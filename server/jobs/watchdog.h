#pragma once

#include <set>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "server/jobs/bulletin.h"

namespace vtrain::server {

// Reads one attempt's heartbeats. It has no clock and no effects.
class Watchdog {
 public:
  // `adopted` means that the workers had started under an earlier coordinator.
  Watchdog(v1::Recovery deadlines, int workers, absl::Duration now, bool adopted = false);

  // Names the rank that holds up the gang, once that has lasted too long; otherwise "". A rank
  // that waits is no sign of trouble for as long as any other makes progress.
  std::string FindStall(const Heartbeats& heartbeats, absl::Duration now);
  // Names each rank that is much slower than the others, once; otherwise "".
  std::string FindStraggler(const Heartbeats& heartbeats, absl::Duration now);
  // When FindStall last saw a checkpoint or a model being written.
  absl::Duration last_saving() const { return last_saving_; }

 private:
  struct Rank {
    Heartbeat last;
    absl::Duration heard;
  };

  std::string FindSilence(absl::Duration now) const;

  v1::Recovery deadlines_;
  std::vector<Rank> ranks_;
  bool adopted_;
  absl::Duration last_progress_;
  absl::Duration last_saving_;
  Heartbeats window_start_;
  absl::Duration window_start_time_;
  std::set<int> named_stragglers_;
};

}  // namespace vtrain::server
