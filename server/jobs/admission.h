#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <semaphore>
#include <utility>

#include <absl/status/statusor.h>

#include "common/path_roots.h"
#include "server/auth/token_file.h"
#include "server/jobs/job_table.h"

namespace vtrain::server {

struct AdmissionOptions {
  // Models and videos are checked by these programs, which keeps LibTorch and FFmpeg, and their
  // crashes, out of the coordinator. What an empty one would check is left to the job's own
  // workers, which always check again.
  std::filesystem::path worker;
  std::filesystem::path data_program;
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
  // A check takes much memory. Each user has their own turns, so that a slow one delays no other.
  struct Turns : std::counting_semaphore<> {
    Turns() : counting_semaphore(2) {}
  };

  absl::Status CheckAllowed(const v1::JobSpec& spec, const Caller& caller) const;
  // Notes in the submission whether its data is still to be indexed in the queue.
  absl::Status CheckFiles(Submission& submission, const std::function<bool()>& abandoned);

  JobTable& jobs_;
  AdmissionOptions options_;
  std::mutex mutex_;
  std::map<std::string, Turns> turns_;
};

}  // namespace vtrain::server
