#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// The part of CheckCombinations that is about the `diffusion` section. What a pipeline may still
// fill in is checked once it has.
absl::Status CheckDiffusion(const v1::JobSpec& spec);

}  // namespace vtrain::spec
