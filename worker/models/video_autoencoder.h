#pragma once

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/nn/module.h"

namespace vtrain::models {

// What the autoencoder recipe needs of an architecture.
class VideoAutoencoder : public nn::Module {
 public:
  // A clip must have 1 + k * time frames, and a height and width that are multiples of space.
  struct Compression {
    int64_t time;
    int64_t space;
  };
  virtual Compression compression() const = 0;

  // video: [B, T, H, W, 3] in [-1, 1] -> [B, t, h, w, 2Z]: the posterior's means, then its
  // log-variances.
  virtual at::Tensor Encode(const at::Tensor& video) const = 0;
  // latent: [B, t, h, w, Z] -> [B, T, H, W, 3], not clamped.
  virtual at::Tensor Decode(const at::Tensor& latent) const = 0;

  // Every key of the model's config.json, defaults included.
  virtual nlohmann::json Config() const = 0;
};

}  // namespace vtrain::models
