#pragma once

#include <algorithm>
#include <chrono>
#include <csignal>

namespace vtrain {

// Makes SIGINT, SIGTERM, SIGQUIT and SIGHUP something to wait for. Construct it before any thread
// starts, since threads inherit the mask. Thread-safe.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGINT);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGQUIT);
    // Under nohup, a closed terminal is no request to stop.
    if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals_, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // The signal that arrived within `patience`, which is under a second, or 0.
  int Wait(std::chrono::nanoseconds patience) const {
    const timespec timeout{.tv_sec = 0, .tv_nsec = patience.count()};
    return std::max(0, sigtimedwait(&signals_, nullptr, &timeout));
  }

 private:
  sigset_t signals_{};
};

}  // namespace vtrain
