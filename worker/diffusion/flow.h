// Flow matching: the denoiser sees `(1 - t) * latent + t * noise`, and predicts `noise - latent`.
#pragma once

#include <memory>

#include "worker/diffusion/objective.h"

namespace vtrain::diffusion {

// Its inverse is the shift by `1 / shift`. This form is exact at 0 and 1.
template <typename Time>
Time Shifted(const Time& u, double shift) {
  return u * shift / (u * shift + (1 - u));
}

// `u` is uniform or logit-normal, and `t = shift * u / (1 + (shift - 1) * u)`. The distribution is
// then cut to `min_time <= t <= max_time`.
struct FlowOptions {
  bool logit_normal = false;
  double logit_mean = 0, logit_std = 1, shift = 1, min_time = 0, max_time = 1;
};

// Its sampler takes Euler steps over all times, as diffusers' FlowMatchEulerDiscreteScheduler does.
// Throws std::invalid_argument, starting with the option at fault.
std::unique_ptr<Objective> NewFlow(const FlowOptions& options);

}  // namespace vtrain::diffusion
