// What a diffusers pipeline folder says about a job.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::recipes::diffusion {

// Where a pipeline keeps its denoisers.
struct Denoisers {
  std::string trained;
  // With `diffusion.expert`: the one that takes the times on the far side of `boundary`.
  std::string other;
  double boundary = 0;
};

// Fills in what `spec.diffusion` leaves out, from its pipeline or else with the usual values.
// A spec that equals `resumed` is complete, and needs its pipeline only to sample with two experts.
absl::StatusOr<Denoisers> Complete(v1::JobSpec& spec, const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::diffusion
