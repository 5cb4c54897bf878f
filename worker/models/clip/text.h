#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/clip/layer.h"
#include "worker/nn/module.h"

namespace vtrain::models::clip {

class Layers;

// The keys of transformers' CLIPTextConfig that shape the hidden states, with their defaults.
struct TextConfig {
  // Also takes a whole CLIPModel's config. Errors are std::invalid_argument, starting with the key.
  static TextConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  LayerConfig layer{
      .hidden_size = 512, .intermediate_size = 2048, .num_attention_heads = 8, .causal = true};
  int64_t num_hidden_layers = 12;
  int64_t vocab_size = 49408;
  int64_t max_position_embeddings = 77;
};

// transformers' CLIPTextModel, without the pooled output.
class Text : public nn::Module {
 public:
  // Errors are std::invalid_argument, starting with the key.
  explicit Text(const nlohmann::json& config);

  // int64 [B, N] -> [B, N, width], of the parameters' type. The final norm follows the last layer
  // that is not skipped. As in Stable Diffusion, padding is not masked.
  at::Tensor Encode(const at::Tensor& ids, int64_t skipped_layers) const;

  int64_t width() const { return config_.layer.hidden_size; }
  int64_t vocabulary_size() const { return config_.vocab_size; }
  int64_t max_tokens() const { return config_.max_position_embeddings; }
  nlohmann::json Config() const { return config_.ToJson(); }

  // Takes the tensors of a CLIPTextModel, a CLIPTextModelWithProjection or a CLIPModel.
  std::map<std::string, at::Tensor> Import(std::map<std::string, at::Tensor> published) const;

 private:
  TextConfig config_;
  nn::Parameter &token_embedding_, &position_embedding_;
  Layers& layers_;
  LayerNorm& final_norm_;
};

}  // namespace vtrain::models::clip
