#pragma once

#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "common/path_roots.h"
#include "server/jobs/bulletin.h"
#include "server/jobs/indexer.h"
#include "server/jobs/job_table.h"
#include "server/launch/launcher.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/usage_meter.h"

namespace vtrain::server {

// Shows the scheduler the queue, and carries out its plan. Not thread-safe.
class Dispatcher {
 public:
  Dispatcher(JobTable& jobs, Launcher& launcher, Bulletin& bulletin, int slots,
             const PathRoots& roots, const std::filesystem::path& data_program)
      : jobs_(jobs),
        launcher_(launcher),
        bulletin_(bulletin),
        slots_(slots),
        roots_(roots),
        indexer_(jobs, data_program, roots) {}

  // `elapsed` is the time since the previous call. Nobody waits for the slots of `unkillable` jobs.
  absl::Status Dispatch(absl::Time now, absl::Duration elapsed,
                        const std::set<std::string>& unkillable);
  const UsageMeter& usage() const { return usage_; }

 private:
  ClusterSnapshot Survey(absl::Time now, const std::set<std::string>& unkillable) const;
  absl::Status Start(const Plan::Start& start, absl::Time now);
  absl::Status Preempt(const Plan::Preemption& preemption);
  absl::Status NoteWaits(const std::vector<Plan::Wait>& waits, absl::Time now,
                         std::map<std::string, std::string> reasons);

  JobTable& jobs_;
  Launcher& launcher_;
  Bulletin& bulletin_;
  int slots_;
  PathRoots roots_;
  Indexer indexer_;
  UsageMeter usage_;
};

}  // namespace vtrain::server
