#include "worker/recipes/diffusion/recipe.h"

#include "worker/recipes/diffusion/wan.h"

namespace vtrain::recipes::diffusion {

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  return CreateWan(spec, resumed);
}

}  // namespace vtrain::recipes::diffusion
