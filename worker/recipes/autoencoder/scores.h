// How held-out clips are scored. Every score is a mean over frames.
#pragma once

#include <deque>
#include <vector>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/autoencoder/codec.h"
#include "worker/recipes/scores/lpips_network.h"

namespace vtrain::recipes::autoencoder {

std::vector<engine::Score> ScoresOf(const v1::Clip& shape,
                                    const std::deque<scores::LpipsNetwork>& networks);

// pixels: uint8 [1, T, H, W, 3].
engine::Evaluation EvaluateClip(const Codec& codec,
                                const std::deque<scores::LpipsNetwork>& networks,
                                const at::Tensor& pixels);

}  // namespace vtrain::recipes::autoencoder
