#pragma once

#include <filesystem>
#include <functional>
#include <semaphore>
#include <utility>

#include <absl/status/statusor.h>

#include "common/path_roots.h"
#include "server/auth/token_file.h"
#include "server/jobs/job_table.h"

namespace vtrain::server {

absl::Status CheckFits(const v1::JobSpec& spec, int slots);

struct AdmissionOptions {
  // Models and videos are checked by this program, which keeps LibTorch and FFmpeg, and their
  // crashes, out of the coordinator.
  std::filesystem::path worker;
  int slots = 1;
  PathRoots roots;
  int max_user_priority = 0;
};

// Queues a job only if it can run, so that its owner hears of a mistake at once and not after
// hours in the queue. Thread-safe.
class Admission {
 public:
  Admission(JobTable& jobs, AdmissionOptions options) : jobs_(jobs), options_(std::move(options)) {}

  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request, const Caller& caller,
                                 const std::function<bool()>& abandoned);
  absl::Status CheckPriority(int priority, const Caller& caller) const;

 private:
  static constexpr int kChecksAtOnce = 4;

  absl::Status CheckAllowed(const v1::JobSpec& spec, const Caller& caller) const;
  absl::Status CheckFiles(const Submission& submission, const std::function<bool()>& abandoned);

  JobTable& jobs_;
  AdmissionOptions options_;
  std::counting_semaphore<> checks_{kChecksAtOnce};
};

}  // namespace vtrain::server
