// What this process is doing, for its heartbeats. Thread-safe.
#pragma once

#include "vtrain/v1/job.pb.h"

namespace vtrain::report {

// The activity holds until the next one is entered.
void Enter(v1::Activity activity);
void NoteStepsDone(int64_t step);
// This rank's own share of a step, without its waits for the others.
void NoteStepTimes(double compute_seconds, double data_wait_seconds);

v1::RankStatus CurrentStatus();

}  // namespace vtrain::report
