#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"

namespace vtrain::recipes::exported {

// As recipes::Create, for a spec with an `exported` section.
absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::exported
