// The transformer layer of both of CLIP's towers. Activations are [B, N, width].
#pragma once

#include <string>

#include <ATen/ATen.h>

#include "worker/models/activation.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::models::clip {

// Named as in transformers' configs.
struct LayerConfig {
  int64_t hidden_size = 768;
  int64_t intermediate_size = 3072;
  int64_t num_attention_heads = 12;
  std::string hidden_act = "quick_gelu";
  double layer_norm_eps = 1e-5;
  // Not a key: a text's token sees no later one.
  bool causal = false;
};

class LayerNorm final : public nn::LayerNorm {
 public:
  explicit LayerNorm(const LayerConfig& config)
      : nn::LayerNorm(config.hidden_size, config.layer_norm_eps) {}
};

class Layer : public nn::Block {
 public:
  explicit Layer(const LayerConfig& config);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  int64_t heads_;
  bool causal_;
  Activation activation_;
  LayerNorm& attention_norm_;
  nn::Linear &query_, &key_, &value_, &out_;
  LayerNorm& feed_forward_norm_;
  nn::Linear &up_, &down_;
};

}  // namespace vtrain::models::clip
