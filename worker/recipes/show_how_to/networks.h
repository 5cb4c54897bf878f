#pragma once

// From a spec to ShowHowTo's networks, without their weights.

#include <memory>
#include <optional>

#include "worker/engine/recipe.h"
#include "worker/lora/lora.h"
#include "worker/models/unet/dynamicrafter.h"
#include "worker/recipes/encoders/latents.h"
#include "worker/recipes/show_how_to/scene_encoder.h"
#include "worker/recipes/show_how_to/step_encoder.h"

namespace vtrain::recipes::show_how_to {

struct Networks {
  // Fills in the spec, and refuses networks or sizes that do not fit each other.
  static absl::StatusOr<Networks> Create(v1::JobSpec& spec, const v1::JobSpec* resumed);

  std::unique_ptr<Latents> latents;
  std::unique_ptr<StepEncoder> steps;
  std::unique_ptr<SceneEncoder> scene;
  std::unique_ptr<models::unet::DynamiCrafterUnet> unet;
  checkpoint::NamedShapes shapes;  // The UNet's, without a LoRA's.
  std::optional<lora::Adapters> adapters;
};

}  // namespace vtrain::recipes::show_how_to
