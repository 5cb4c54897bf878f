// Signs that this process is working, by which its coordinator tells slow from stuck. Thread-safe.
#pragma once

#include <atomic>
#include <cstdint>

namespace vtrain::progress {

inline std::atomic<int64_t> ticks = 0;
inline std::atomic<int64_t> collectives = 0;

// Call it in any loop that can run for minutes, after each piece of real work.
inline void Tick() { ticks.fetch_add(1, std::memory_order_relaxed); }

inline void BeginCollective() {
  collectives.fetch_add(1, std::memory_order_relaxed);
  Tick();
}

}  // namespace vtrain::progress
