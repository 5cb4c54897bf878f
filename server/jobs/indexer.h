#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "common/index_process.h"
#include "common/path_roots.h"
#include "server/jobs/job_table.h"

namespace vtrain::server {

// Looks at a job's files, which fills the index cache for its workers. With `patience_seconds`, it
// gives up after that long.
absl::StatusOr<IndexProcess> StartIndexing(const std::filesystem::path& program,
                                           const v1::JobSpec& spec, const PathRoots& roots,
                                           std::optional<int> patience_seconds = {});

// Indexes the data of queued jobs before they take any slot, one job of each owner at a time. The
// cache keeps what it has done, so nothing here needs to survive a restart. Not thread-safe.
class Indexer {
 public:
  Indexer(JobTable& jobs, std::filesystem::path program, PathRoots roots)
      : jobs_(jobs), program_(std::move(program)), roots_(std::move(roots)) {}

  // Returns why each job that is not indexed yet waits.
  std::map<std::string, std::string> Advance(absl::Time now);

 private:
  struct Task {
    std::string job_id;
    IndexProcess process;
    v1::IndexProgress progress;
    absl::Time last_event = absl::InfinitePast();
    absl::Time last_look = absl::InfinitePast();
    absl::Duration still;
  };

  // False once the task is over.
  bool Advance(Task& task, absl::Time now);
  void Conclude(const std::string& job_id, const absl::Status& outcome);

  JobTable& jobs_;
  std::filesystem::path program_;
  PathRoots roots_;
  std::map<std::string, Task> tasks_;  // By owner.
};

}  // namespace vtrain::server
