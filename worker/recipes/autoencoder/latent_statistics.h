#pragma once

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/recipes/autoencoder/codec.h"

namespace vtrain::recipes::autoencoder {

// Of the latents, without noise, that an encoder with `weights` gives the first `clips` clips of
// `inputs`. It replaces the values of the encoder's parameters.
absl::StatusOr<models::LatentStatistics> MeasureLatents(const Codec& codec,
                                                        const engine::NamedTensors& weights,
                                                        const engine::ExportInputs& inputs,
                                                        int64_t clips);

}  // namespace vtrain::recipes::autoencoder
