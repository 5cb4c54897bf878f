#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/models/denoiser.h"
#include "worker/recipes/encoders/encoders.h"

namespace vtrain::recipes::diffusion {

// Whether the denoiser takes what the encoders give, for the spec's clips and prompts.
absl::Status CheckFit(const v1::JobSpec& spec, const models::Denoiser& denoiser,
                      const Encoders& encoders);

struct VideoSize {
  int64_t frames;
  media::FrameSize frame;
};

VideoSize SizeOfSamples(const v1::JobSpec& spec);
// In frames a second.
double RateOfSamples(const v1::JobSpec& spec);

}  // namespace vtrain::recipes::diffusion
