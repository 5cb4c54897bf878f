#pragma once

#include <functional>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "vtrain/v1/diffusion.pb.h"
#include "worker/diffusion/objective.h"
#include "worker/engine/frozen_model.h"

namespace vtrain::recipes::diffusion {

// A denoiser with its conditions: fp32 [B, t, h, w, Z] and [B] -> fp32 [B, t, h, w, Z].
using Predictor = std::function<at::Tensor(const at::Tensor& latent, const at::Tensor& timesteps)>;

struct GuidedSampling {
  const vtrain::diffusion::Sampler& sampler;
  std::vector<int64_t> shape;  // [t, h, w, Z]
  uint64_t seed;
  at::Device device;
  Predictor conditional;
  double guidance = 1;
  Predictor unconditional;  // Needed with a guidance above 1.
  // If set, it is called before the passes at each timestep.
  std::function<absl::Status(double timestep)> before_step;

  // fp32 [1, t, h, w, Z]. `cancelled` is asked before each pass.
  absl::StatusOr<at::Tensor> Run(const engine::Cancelled& cancelled) const;
};

std::unique_ptr<vtrain::diffusion::Sampler> SamplerOf(const vtrain::diffusion::Objective& objective,
                                                      const v1::Sampling& options);
inline int64_t PassesInAStep(const v1::Sampling& options) { return options.guidance() > 1 ? 2 : 1; }

}  // namespace vtrain::recipes::diffusion
