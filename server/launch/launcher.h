// How the coordinator runs workers, wherever they run.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "common/path_roots.h"
#include "common/subprocess.h"
#include "common/worker_exit.h"
#include "vtrain/v1/job.pb.h"

namespace vtrain::server {

// How long the other ranks may outlive one that has stopped. No rank stops before the checkpoint is
// whole. One that stops during set-up leaves the others in a collective, which NCCL would not end.
inline constexpr std::chrono::seconds kGraceAfterStop{20};

// The workers of one attempt. They start together, and a failure of one ends all.
struct Gang {
  std::string job_id;
  int attempt = 0;
  std::vector<int> slots;  // One for each rank.
  bool adopted = false;    // An earlier coordinator started it.
  // Why its workers do not all run yet, in plain words. Until they do, they have no deadlines.
  std::string waiting;
  std::string unseen;  // Why the launcher cannot tell at present whether they run.
};

struct GangSettings {
  int threads = 0;  // For each rank; 0 leaves it to the launcher.
  std::string token;
  PathRoots roots;
  std::string job_name, owner;  // For operators to read.
};

struct GangExit {
  struct Rank {
    int rank;
    ExitStatus status;
    std::string last_output;
    bool out_of_memory = false;
    std::string nccl_warnings;  // From before it had a log in the run folder.

    // A worker that is still loading its libraries has no handler for SIGTERM, and nothing to save.
    bool Stopped() const { return status.Is(worker_exit::kStopped) || status.signal == SIGTERM; }
    // That is also how a rank ends whose peer has gone.
    bool MayBeEcho() const { return status.Is(worker_exit::kFailed) || status.signal == SIGABRT; }
  };
  std::string job_id;
  int attempt = 0;
  // In the order in which they exited. If that is not known, `problem` says why.
  std::vector<Rank> ranks;
  std::string problem;
  bool blameless = false;  // The problem says nothing about the job, so it costs no restart.
  // By rank: events that may not have reached the coordinator.
  std::vector<std::vector<v1::Event>> last_events;
  absl::Duration pause;   // How long a blameless job should wait before its next attempt.
  bool hopeless = false;  // Every attempt would meet the same problem.
};

// Calls come from one thread, which lives as long as the gangs. A job has at most one gang.
class Launcher {
 public:
  enum class Signal { kSave, kSaveAndStop, kKill };

  virtual ~Launcher() = default;

  // It does not wait for the workers. On failure, nothing is left running.
  virtual absl::Status Start(const Gang& gang, const GangSettings& settings) = 0;
  // A gang that is only just starting may miss it.
  virtual void Send(const std::string& job_id, Signal signal) = 0;
  // Includes the gangs of earlier coordinators. A gang holds its slots until it is forgotten.
  virtual std::vector<Gang> Running() const = 0;
  // The gangs of which no process is left. Each is returned, also to a later coordinator, until it
  // is forgotten.
  virtual std::vector<GangExit> Exits() = 0;
  virtual void Forget(const std::string& job_id) = 0;
};

}  // namespace vtrain::server
