#pragma once

#include <ATen/ATen.h>

#include "worker/models/video_autoencoder.h"
#include "worker/recipes/autoencoder/loss.h"

namespace vtrain::recipes::autoencoder {

// uint8 -> fp32 in [-1, 1].
inline at::Tensor ToSignedUnit(const at::Tensor& pixels) {
  return pixels.to(at::kFloat) / 127.5 - 1;
}

// Runs a model in the job's precision, for callers that stay in fp32.
struct Codec {
  at::Tensor Encode(const at::Tensor& video) const {
    return model.Encode(video.to(type)).to(at::kFloat);
  }
  // Without noise.
  at::Tensor Latent(const at::Tensor& video) const {
    return model.variational() ? Posterior(Encode(video)).mean : Encode(video);
  }
  at::Tensor Decode(const at::Tensor& latent) const {
    return model.Decode(latent.to(type)).to(at::kFloat);
  }
  nn::Tensors DecodeWithBands(const at::Tensor& latent) const {
    nn::Tensors decoded = model.DecodeWithBands(latent.to(type));
    for (at::Tensor& tensor : decoded) tensor = tensor.to(at::kFloat);
    return decoded;
  }

  models::VideoAutoencoder& model;
  at::ScalarType type;
};

inline bool InEncoder(const std::string& parameter) {
  return parameter.starts_with("encoder.") || parameter.starts_with("quant_conv.");
}

}  // namespace vtrain::recipes::autoencoder
