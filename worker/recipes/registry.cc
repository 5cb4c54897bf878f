#include "worker/recipes/registry.h"

#include "common/status.h"
#include "worker/recipes/autoencoder/recipe.h"
#include "worker/recipes/diffusion/recipe.h"
#include "worker/recipes/exported/recipe.h"

namespace vtrain::recipes {

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  if (spec.has_autoencoder()) return autoencoder::Create(spec, resumed);
  if (spec.has_diffusion()) return diffusion::Create(spec, resumed);
  if (spec.has_exported()) return exported::Create(spec, resumed);
  return Invalid("the spec names no recipe");
}

}  // namespace vtrain::recipes
