// How vt-worker's exit code tells its launcher what happened.
#pragma once

namespace vtrain::worker_exit {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
// The job's spec, data, weights, memory or disk are at fault; trying again will not help.
inline constexpr int kBadJob = 2;
// Asked to stop, it saved its work and left the job unfinished. This is EX_TEMPFAIL.
inline constexpr int kStopped = 75;

inline constexpr const char* kMemoryAdvice =
    "lower data.batch_size or data.clip, or set train.recompute";

}  // namespace vtrain::worker_exit
