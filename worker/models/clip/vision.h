#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/clip/layer.h"
#include "worker/models/clip/vision_config.h"
#include "worker/nn/module.h"

namespace vtrain::models::clip {

class Layers;

// transformers' CLIPVisionModel up to its hidden states: without the pooled output.
class Vision : public nn::Module {
 public:
  // Errors are std::invalid_argument, starting with the key.
  explicit Vision(const nlohmann::json& config);

  // Normalised [B, S, S, 3] -> [B, N, width], of the parameters' type. The class token comes first.
  // With one skipped layer, this is transformers' `hidden_states[-2]`.
  at::Tensor HiddenStates(const at::Tensor& pixels, int64_t skipped_layers) const;

  int64_t width() const { return config_.layer.hidden_size; }
  int64_t tokens() const { return config_.patches_per_side() * config_.patches_per_side() + 1; }
  int64_t image_size() const { return config_.image_size; }
  nlohmann::json Config() const { return config_.ToJson(); }

  // Takes the tensors of a CLIPVisionModel, a CLIPVisionModelWithProjection or a CLIPModel.
  std::map<std::string, at::Tensor> Import(std::map<std::string, at::Tensor> published) const;

 private:
  at::Tensor Embed(const at::Tensor& pixels) const;

  VisionConfig config_;
  nn::Parameter &patch_embedding_, &class_embedding_, &position_embedding_;
  LayerNorm& first_norm_;
  Layers& layers_;
};

}  // namespace vtrain::models::clip
