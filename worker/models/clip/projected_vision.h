#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/clip/vision.h"

namespace vtrain::models::clip {

// transformers' CLIPVisionModelWithProjection, with its tensors' names. Pixels are as Vision takes
// them.
class ProjectedVision : public nn::Module {
 public:
  // Errors are std::invalid_argument, starting with the key.
  explicit ProjectedVision(const nlohmann::json& config);

  // [B, N, width]: the last hidden state, with `post_layernorm` on every token.
  at::Tensor Tokens(const at::Tensor& pixels) const;
  // [..., width] -> [..., projected_width], by `visual_projection.weight`.
  at::Tensor Project(const at::Tensor& tokens) const { return projection_(tokens); }
  // [B, projected_width]: transformers' `image_embeds`.
  at::Tensor Embedding(const at::Tensor& pixels) const;

  int64_t width() const { return tower_.width(); }
  int64_t tokens() const { return tower_.tokens(); }
  int64_t image_size() const { return tower_.image_size(); }
  int64_t projected_width() const { return projected_width_; }
  nlohmann::json Config() const;

  // Takes the tensors of a CLIPVisionModelWithProjection or a CLIPModel.
  std::map<std::string, at::Tensor> Import(std::map<std::string, at::Tensor> published) const;

 private:
  int64_t projected_width_;
  Vision& tower_;
  LayerNorm& last_norm_;
  nn::Linear& projection_;
};

}  // namespace vtrain::models::clip
