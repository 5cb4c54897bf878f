#pragma once

#include <memory>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/diffusion/objective.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/diffusion/conditions.h"
#include "worker/recipes/diffusion/pipeline.h"

namespace vtrain::recipes::diffusion {

// Turns noise into a video, with guidance. All that it is given must outlive it.
class Generator {
 public:
  Generator(const v1::JobSpec& spec, const models::Denoiser& denoiser, Denoisers denoisers,
            const vtrain::diffusion::Objective& objective, const Latents& latents);

  engine::Generation Describe() const;
  // Those of the other expert, if it is needed, and is not to be downloaded.
  absl::Status CheckWeights() const;
  // uint8 [T, H, W, 3]. `cancelled` is asked before each pass of a denoiser.
  absl::StatusOr<at::Tensor> Run(const Conditions& conditions, const at::Tensor& negative_text,
                                 uint32_t seed, const engine::Cancelled& cancelled) const;

 private:
  bool TrainedModelTakes(double timestep) const;
  absl::StatusOr<at::Tensor> Denoise(const Conditions& conditions, const at::Tensor& negative_text,
                                     uint32_t seed, const engine::Cancelled& cancelled) const;

  const v1::JobSpec& spec_;
  const models::Denoiser& denoiser_;
  Denoisers denoisers_;
  std::unique_ptr<vtrain::diffusion::Sampler> sampler_;
  const Latents& latents_;
};

}  // namespace vtrain::recipes::diffusion
