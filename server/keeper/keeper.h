#pragma once

#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include <absl/status/status.h>

#include "common/subprocess.h"
#include "vtrain/state/v1/state.pb.h"

namespace vtrain::server {

// The parent of one machine's ranks. It passes on requests to stop, and ends the rest when one
// fails. Construct it before any thread starts.
class Keeper {
 public:
  using Clock = std::chrono::steady_clock;

  // The file's line `oom_kill N` counts the processes that were killed for lack of memory.
  explicit Keeper(std::filesystem::path memory_events);

  absl::Status Start(Command command);
  // Returns how all ended, each numbered by when it was started. `meanwhile` is called at least
  // once a second, and after the last exit.
  state::v1::ExitRecord AwaitExits(const std::function<void()>& meanwhile);
  // Unless they are to be killed already.
  void KillAfter(Clock::duration grace);

 private:
  struct Rank {
    Subprocess process;
    bool reaped = false;
  };

  void SignalAll(int signal) const;
  bool MemoryRanOutJustNow();
  void Reap();

  sigset_t awaited_{};
  std::vector<Rank> ranks_;
  state::v1::ExitRecord record_;
  std::optional<Clock::time_point> kill_time_;
  bool has_killed_ = false;
  std::filesystem::path memory_events_;
  int64_t memory_kills_;
  std::optional<Clock::time_point> last_memory_kill_;
};

}  // namespace vtrain::server
