#pragma once

#include <chrono>
#include <map>
#include <string>

#include <absl/status/status.h>

#include "server/jobs/job_table.h"
#include "server/launch/launcher.h"

namespace vtrain::server {

struct SupervisorOptions {
  int slots = 1;
  // How long a gang that was told to stop may take to save, before it is killed.
  std::chrono::seconds stop_grace{600};
};

// Makes what runs agree with the job table. It is the launcher's only caller. Not thread-safe.
class Supervisor {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Supervisor(JobTable& jobs, Launcher& launcher, const SupervisorOptions& options)
      : jobs_(jobs), launcher_(launcher), options_(options) {}

  // Records exits, stops cancelled jobs, and starts those that fit. What could not be recorded is
  // tried again by the next call.
  absl::Status Reconcile(Time now);

  // From now on, no job starts, and running ones save and go back to the queue.
  void Drain() { draining_ = true; }
  bool idle() const { return launcher_.Running().empty(); }

 private:
  absl::Status RecordExits();
  void StopGangs(const std::vector<v1::Job>& jobs, Time now);
  absl::Status StartGangs(const std::vector<v1::Job>& jobs);
  absl::Status Start(const std::string& job_id, const std::vector<int>& slots);
  absl::Status Fail(const std::string& job_id, const absl::Status& cause);

  JobTable& jobs_;
  Launcher& launcher_;
  SupervisorOptions options_;
  bool draining_ = false;
  std::map<std::string, Time> kill_times_;
  std::vector<GangExit> unrecorded_exits_;
};

}  // namespace vtrain::server
