#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// Gives the keys that a job with `diffusion.disco` leaves out DisCo's values, where those differ
// from the other diffusion models'.
void SetDiscoDefaults(v1::Diffusion& options);

// The part of CheckCombinations that is about a job with `diffusion.disco`.
absl::Status CheckDisco(const v1::JobSpec& spec);

}  // namespace vtrain::spec
