#pragma once

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::worker {

// Finds what is wrong with a job's output folder, model or weights before anything trains,
// and changes nothing. Returns the spec with its model's config filled in. Errors start with the
// key at fault.
absl::StatusOr<v1::JobSpec> Preflight(v1::JobSpec spec);

}  // namespace vtrain::worker
