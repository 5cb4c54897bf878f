#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "server/jobs/job_table.h"
#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::server {

absl::Status CheckFits(int workers, int slots);

// Queues a job only if it can run, so that its owner hears of a mistake at once and not after
// hours in the queue. Thread-safe.
class Admission {
 public:
  // Models and videos are checked by `worker`, which keeps LibTorch and FFmpeg, and their crashes,
  // out of the coordinator.
  Admission(JobTable& jobs, std::filesystem::path worker, int slots)
      : jobs_(jobs), worker_(std::move(worker)), slots_(slots) {}

  absl::StatusOr<v1::Job> Submit(const v1::JobSpec& submitted, const std::string& request_id,
                                 const std::function<bool()>& abandoned) const;

 private:
  absl::Status Check(const v1::JobSpec& spec, const std::function<bool()>& abandoned) const;

  JobTable& jobs_;
  std::filesystem::path worker_;
  int slots_;
};

}  // namespace vtrain::server
