#pragma once

#include <ATen/ATen.h>

#include "worker/data/batch.h"
#include "worker/models/denoiser.h"
#include "worker/recipes/encoders/encoders.h"

namespace vtrain::recipes::diffusion {

// Whether it is an image-to-video model.
inline bool TakesFirstFrame(const models::Denoiser& model) {
  return model.sizes().in_channels > model.sizes().out_channels;
}

// All that a denoiser is told besides the noisy latent and its time, in the job's precision.
struct Conditions {
  static Conditions Of(const data::Batch& batch, const Encoders& encoders, bool first_frame,
                       at::ScalarType type);

  // `dropped` is bool [B].
  void DropText(const at::Tensor& dropped, const at::Tensor& empty_prompt);
  void DropImage(const at::Tensor& dropped);

  // fp32 in and out.
  at::Tensor Predict(const models::Denoiser& model, const at::Tensor& latent,
                     const at::Tensor& timesteps) const;

  at::Tensor text;
  // These may be undefined.
  at::Tensor first_frame;  // [B, t, h, w, mask + Z]
  at::Tensor image;
};

}  // namespace vtrain::recipes::diffusion
