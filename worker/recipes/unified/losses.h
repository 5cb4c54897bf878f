#pragma once

#include "worker/diffusion/objective.h"
#include "worker/recipes/unified/networks.h"

namespace vtrain::recipes::unified {

// fp32, and empty where the pack has none.
struct TokenLosses {
  at::Tensor text;  // The cross-entropy of each label.
  at::Tensor flow;  // The mean squared error of each generated token.
};

// One pass over a pack from Collate. Each sample's draws depend on its own key and on `key` alone.
TokenLosses LossesOf(const Networks& networks, const data::Batch& pack,
                     const vtrain::diffusion::Objective& objective, v1::LatentNoise latent_noise,
                     RandomKey key);

}  // namespace vtrain::recipes::unified
