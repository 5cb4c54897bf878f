// DDPM: the denoiser sees the latent after one of 1000 noising steps, and predicts the noise or v.
#pragma once

#include <memory>

#include "worker/diffusion/objective.h"

namespace vtrain::diffusion {

// The defaults are Stable Diffusion's.
struct DdpmOptions {
  bool predicts_v = false;
  double beta_start = 0.00085, beta_end = 0.012;
  bool scaled_linear = true;
};

// Its sampler is DDIM, as diffusers' DDIMScheduler with `steps_offset: 1` and neither clipping nor
// `set_alpha_to_one`. For 1 step or over 500, that one would start far from pure noise or past the
// last timestep, so those counts are spaced evenly from 999 down.
// Throws std::invalid_argument, starting with the option at fault.
std::unique_ptr<Objective> NewDdpm(const DdpmOptions& options);

}  // namespace vtrain::diffusion
