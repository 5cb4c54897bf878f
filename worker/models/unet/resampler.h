// DynamiCrafter's Resampler: learned queries that read an image encoder's tokens.
#pragma once

#include <vector>

#include "worker/models/unet/dynamicrafter_config.h"
#include "worker/models/unet/layers.h"
#include "worker/nn/block.h"

namespace vtrain::models::unet {

class Resampler final : public nn::Module {
 public:
  explicit Resampler(const ResamplerConfig& config);

  // [B, tokens, embedding_dim] -> [B, video_length * num_queries, output_dim]
  at::Tensor operator()(const at::Tensor& image) const;

 private:
  int64_t image_width_;
  nn::Parameter& queries_;
  nn::Linear& in_;
  std::vector<const nn::Block*> layers_;
  nn::Linear* out_;
  LayerNorm* norm_out_;
};

}  // namespace vtrain::models::unet
