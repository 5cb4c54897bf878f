#pragma once

#include <absl/status/statusor.h>

#include "vtrain/v1/job_check.pb.h"
#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::worker {

// With `trial`, it takes one step of the largest shape, on random weights and noise, on the first
// GPU or else the CPU. That may throw, as training does.
absl::StatusOr<v1::MemoryEstimate> EstimateMemory(v1::JobSpec spec, bool trial);

}  // namespace vtrain::worker
