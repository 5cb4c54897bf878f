// What this process is doing, for its heartbeats. Thread-safe.
#pragma once

#include "vtrain/v1/worker_service.pb.h"

namespace vtrain::report {

// The activity holds until the next one is entered.
void Enter(v1::Activity activity);
void NoteStepsDone(int64_t step);
// This rank's own share of a step, without its waits for the others.
void NoteStepTimes(double compute_seconds, double data_wait_seconds);
void NoteReplacedClips(int64_t count);
// Starts a thread that reads this CUDA device for as long as the process lives.
void WatchGpu(int cuda_device);

v1::RankStatus CurrentStatus();
v1::RankUsage CurrentUsage();

}  // namespace vtrain::report
