#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/nn/block.h"

namespace vtrain::models {

using NamedTensors = std::map<std::string, at::Tensor>;

// Of each channel of the latent, before any scaling.
struct LatentStatistics {
  std::vector<double> mean;
  std::vector<double> deviation;
};

// What the autoencoder recipe needs of an architecture.
class VideoAutoencoder : public nn::Module {
 public:
  // A clip's height and width are multiples of `space`. It has one frame, or else `shortest` plus a
  // multiple of `time`.
  struct Compression {
    int64_t time;
    int64_t space;
    int64_t shortest = 1;
  };
  virtual Compression compression() const = 0;
  // Whether chunks under an nn::ChunkScope give the whole clip's result, and how many later latent
  // frames the decoder must see for that.
  struct Chunking {
    bool exact = false;
    int64_t decoder_lookahead = 0;
  };
  virtual Chunking chunking() const { return {}; }
  // Whether Encode gives a posterior, and not the latent itself.
  virtual bool variational() const { return true; }
  // The weight of the decoder's last convolution, which lies in no block.
  virtual std::string last_layer() const = 0;

  // video: [B, T, H, W, 3] in [-1, 1] -> [B, t, h, w, 2Z]: the posterior's means, then its
  // log-variances; or [B, t, h, w, Z]. It uses the parameters `encoder.*` and `quant_conv.*`.
  virtual at::Tensor Encode(const at::Tensor& video) const = 0;
  // latent: [B, t, h, w, Z] -> [B, T, H, W, 3], not clamped.
  virtual at::Tensor Decode(const at::Tensor& latent) const = 0;

  // For a model whose decoder predicts wavelet bands of the video on its way.
  virtual bool has_bands() const { return false; }
  virtual nn::Tensors Bands(const at::Tensor& /*video*/) const { return {}; }
  // What Decode gives, followed by a prediction of each of Bands.
  virtual nn::Tensors DecodeWithBands(const at::Tensor& latent) const { return {Decode(latent)}; }

  // Every key of the model's config.json, defaults included.
  virtual nlohmann::json Config() const = 0;

  // Gives published tensors the parameters' names and shapes, and drops the constants among them.
  // What it does not know stays as it is.
  virtual NamedTensors Import(NamedTensors published) const { return published; }

  // The files that the model's own ecosystem loads. The config has no `_class_name`.
  struct Publication {
    nlohmann::json config;
    NamedTensors tensors;
  };
  // Without `statistics`, the config keeps those that it has.
  virtual Publication Publish(NamedTensors weights,
                              const std::optional<LatentStatistics>& statistics) const {
    Publication publication{Config(), std::move(weights)};
    if (statistics) {
      publication.config["latents_mean"] = statistics->mean;
      publication.config["latents_std"] = statistics->deviation;
    }
    return publication;
  }
};

}  // namespace vtrain::models
