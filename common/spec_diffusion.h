#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// The part of CheckCombinations that is about the `diffusion` section. What a pipeline may still
// fill in is checked once it has.
absl::Status CheckDiffusion(const v1::JobSpec& spec);

// Whether its denoiser's LoRA can be written in each of them.
absl::Status CheckLoraFormats(const v1::Diffusion& options);

}  // namespace vtrain::spec
