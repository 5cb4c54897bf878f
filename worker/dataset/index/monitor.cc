#include "worker/dataset/index/monitor.h"

#include <chrono>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/progress.h"
#include "common/worker_exit.h"

namespace vtrain::dataset {

using namespace std::chrono_literals;

Monitor::Monitor(std::optional<double> patience_seconds)
    : patience_seconds_(patience_seconds),
      thread_([this](const std::stop_token& finished) { Watch(finished); }) {}

void Monitor::Watch(const std::stop_token& finished) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  Clock::time_point next_line = start + 300ms;
  int64_t reported = -1;
  const std::chrono::duration<double> patience(patience_seconds_.value_or(INFINITY));
  while (signals_.Wait(10ms) == 0 && Clock::now() - start < patience) {
    if (finished.stop_requested()) return;
    if (Clock::now() < next_line) continue;
    const int64_t done = progress_.done, total = progress_.total;
    const int64_t movement = done + total + progress::ticks;
    // A line is a sign of life, so a process that is stuck must be silent.
    if (std::exchange(reported, movement) == movement) continue;
    std::cerr << absl::StrCat("progress ", done, " ", total, "\n");
    next_line = Clock::now() + 500ms;
  }
  stop_.request_stop();
  for (const auto end = Clock::now() + 1s; !finished.stop_requested();) {
    if (Clock::now() > end) std::_Exit(worker_exit::kStopped);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace vtrain::dataset
