#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/recipe.h"

namespace vtrain::recipes {

// Builds the spec's recipe, allocating no tensors, and fills in the spec's model configs. A
// `resumed` spec, if given, stands in for the files that those configs first came from. Errors
// start with the key at fault.
absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed = nullptr);

}  // namespace vtrain::recipes
