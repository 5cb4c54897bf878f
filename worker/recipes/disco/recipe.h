#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/recipe.h"

namespace vtrain::recipes::disco {

// See recipes::Create.
absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::disco
