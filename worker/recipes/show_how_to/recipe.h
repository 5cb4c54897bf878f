#pragma once

#include <memory>

#include "worker/engine/recipe.h"

namespace vtrain::recipes::show_how_to {

// See recipes::Create.
absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::show_how_to
