#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"

namespace vtrain::recipes::diffusion {

// Text or image to video, with one prompt for the whole clip.
absl::StatusOr<std::unique_ptr<engine::Recipe>> CreateWan(v1::JobSpec& spec,
                                                          const v1::JobSpec* resumed);

}  // namespace vtrain::recipes::diffusion
