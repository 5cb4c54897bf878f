#pragma once

#include <absl/status/status.h>

#include "worker/engine/recipe.h"

namespace vtrain::engine {

// Refuses a pattern that matches nothing, and a part or score that the recipe does not have.
absl::Status CheckNames(const v1::JobSpec& spec, Recipe& recipe);

}  // namespace vtrain::engine
