// How the coordinator runs workers, wherever they run.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "common/subprocess.h"

namespace vtrain::server {

// The workers of one attempt. They start together, and a failure of one ends all.
struct Gang {
  std::string job_id;
  int attempt = 0;
  std::vector<int> slots;  // One for each rank.
  int threads = 0;         // For each rank; 0 leaves it to the launcher.
};

struct GangExit {
  struct Rank {
    int rank;
    ExitStatus status;
    // The last line that it printed before it had a log file.
    std::string last_output;
  };
  std::string job_id;
  std::vector<Rank> ranks;  // In the order in which they exited.
};

// Calls come from one thread, which lives as long as the gangs. A job has at most one gang.
class Launcher {
 public:
  enum class Signal { kSave, kSaveAndStop, kKill };

  virtual ~Launcher() = default;

  // On failure, nothing is left running.
  virtual absl::Status Start(const Gang& gang) = 0;
  virtual void Send(const std::string& job_id, Signal signal) = 0;
  // A gang is listed, and holds its slots, until TakeExits has returned it.
  virtual std::vector<Gang> Running() const = 0;
  // The gangs whose last process has exited since the previous call.
  virtual std::vector<GangExit> TakeExits() = 0;
};

}  // namespace vtrain::server
