#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/nn/module.h"

namespace vtrain::models {

// What the diffusion recipe needs of an architecture.
class Denoiser : public nn::Module {
 public:
  struct Sizes {
    // An image-to-video model takes more than it gives: its condition follows the noisy latent.
    int64_t in_channels, out_channels;
    int64_t text_width;
    int64_t image_width;  // 0 if it takes no image embedding.
    // A latent's frames, height and width are multiples of these, and at most `max_patches` of
    // them.
    std::array<int64_t, 3> patch;
    int64_t max_patches;
  };
  virtual Sizes sizes() const = 0;

  // All in the parameters' type, but for the timesteps.
  struct Inputs {
    at::Tensor latent;     // [B, t, h, w, in_channels]
    at::Tensor timesteps;  // fp32 [B], from 0 to 1000.
    at::Tensor text;       // [B, L, text_width]
    at::Tensor image;      // [B, N, image_width], or undefined.
  };
  // -> [B, t, h, w, out_channels]. It runs each of its blocks once, in order.
  virtual at::Tensor Predict(const Inputs& inputs) const = 0;

  // Every key of the model's config.json, defaults included.
  virtual nlohmann::json Config() const = 0;
  // What its makers' own code, and so ComfyUI and kohya's tools, call a linear layer.
  virtual std::string OriginalName(const std::string& layer) const = 0;
  // Published tensors under its parameters' names, without those that it has no use for.
  virtual std::map<std::string, at::Tensor> Import(
      std::map<std::string, at::Tensor> published) const {
    return published;
  }
};

}  // namespace vtrain::models
