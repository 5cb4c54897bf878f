#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "server/jobs/dispatcher.h"
#include "server/jobs/watchdog.h"

namespace vtrain::server {

struct SupervisorOptions {
  int slots = 1;
  // How long a gang that was told to stop may go on without saving, before it is killed.
  absl::Duration stop_grace = absl::Minutes(10);
  PathRoots roots;
  std::filesystem::path data_program;
};

// Makes what runs agree with the job table. It is the launcher's only caller. Not thread-safe.
class Supervisor {
 public:
  Supervisor(JobTable& jobs, Launcher& launcher, Bulletin& bulletin,
             const SupervisorOptions& options)
      : jobs_(jobs),
        launcher_(launcher),
        bulletin_(bulletin),
        stop_grace_(options.stop_grace),
        dispatcher_(jobs, launcher, bulletin, options.slots, options.roots, options.data_program) {}

  // Records exits, starts and preempts jobs, and stops gangs that are stuck or unwanted. What
  // could not be recorded is tried again by the next call. Call it many times a second.
  absl::Status Reconcile(absl::Time now);

  // From now on, no job starts, and running ones save and go back to the queue.
  void Drain() { draining_ = true; }
  bool idle() const { return launcher_.Running().size() == unkillable_.size(); }
  // Thread-safe.
  const UsageMeter& usage() const { return dispatcher_.usage(); }

 private:
  struct Watched {
    std::optional<Watchdog> watchdog;
    std::optional<absl::Duration> waiting_since;  // Infinite once a notice has said why.
    std::optional<absl::Duration> told_to_stop;
    std::optional<absl::Duration> stalled;
    std::optional<absl::Duration> killed;
  };

  absl::Status RecordExits(absl::Time now);
  absl::Status RequeueJobsWithoutGang(absl::Time now);
  absl::Status NoteSlowPlacement(const Gang& gang, Watched& watched);
  absl::Status Examine(const Gang& gang, const JobRecord& record, Watched& watched);
  absl::Status Control(const Gang& gang);

  JobTable& jobs_;
  Launcher& launcher_;
  Bulletin& bulletin_;
  absl::Duration stop_grace_;
  Dispatcher dispatcher_;
  bool draining_ = false;
  std::map<std::string, Watched> watched_;
  std::set<std::string> unkillable_;
  // Deadlines count only the time that this process was awake to hear heartbeats.
  absl::Duration awake_;
  std::optional<absl::Time> last_call_;
  absl::Duration last_round_;
  int64_t revision_seen_ = 0;
};

}  // namespace vtrain::server
