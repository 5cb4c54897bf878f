#pragma once

#include <vector>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// Refuses keys that contradict each other, or that would have no effect. Defaults are filled in.
absl::Status CheckCombinations(const v1::JobSpec& spec);

// The numbers of workers that the job can run on, largest first.
std::vector<int> WorkerCounts(const v1::JobSpec& spec);

}  // namespace vtrain::spec
