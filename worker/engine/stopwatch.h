#pragma once

#include <chrono>

namespace vtrain::engine {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  // Returns seconds(), and starts again.
  double Lap() {
    const double lap = seconds();
    start_ = Clock::now();
    return lap;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace vtrain::engine
