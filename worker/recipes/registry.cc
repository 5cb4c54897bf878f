#include "worker/recipes/registry.h"

#include "common/status.h"
#include "worker/recipes/autoencoder/recipe.h"
#include "worker/recipes/diffusion/wan.h"
#include "worker/recipes/disco/recipe.h"
#include "worker/recipes/exported/recipe.h"
#include "worker/recipes/show_how_to/recipe.h"
#include "worker/recipes/unified/recipe.h"

namespace vtrain::recipes {

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  if (spec.has_autoencoder()) return autoencoder::Create(spec, resumed);
  if (spec.diffusion().has_disco()) return disco::Create(spec, resumed);
  if (spec.diffusion().has_show_how_to()) return show_how_to::Create(spec, resumed);
  if (spec.has_diffusion()) return diffusion::CreateWan(spec, resumed);
  if (spec.has_unified()) return unified::Create(spec, resumed);
  if (spec.has_exported()) return exported::Create(spec, resumed);
  return Invalid("the spec names no recipe");
}

}  // namespace vtrain::recipes
