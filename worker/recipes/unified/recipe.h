// Lance: one transformer that describes and generates images and videos, trained on packs.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/recipe.h"

namespace vtrain::recipes::unified {

// Fills in the spec. Errors start with the key at fault.
absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::unified
