#include "worker/models/clip/layer.h"

#include "worker/models/heads.h"

namespace vtrain::models::clip {

Layer::Layer(const LayerConfig& config)
    : heads_(config.num_attention_heads),
      causal_(config.causal),
      activation_(ActivationNamed("hidden_act", config.hidden_act)),
      attention_norm_(Add<LayerNorm>("layer_norm1", config)),
      query_(Add<nn::Linear>("self_attn.q_proj", config.hidden_size, config.hidden_size)),
      key_(Add<nn::Linear>("self_attn.k_proj", config.hidden_size, config.hidden_size)),
      value_(Add<nn::Linear>("self_attn.v_proj", config.hidden_size, config.hidden_size)),
      out_(Add<nn::Linear>("self_attn.out_proj", config.hidden_size, config.hidden_size)),
      feed_forward_norm_(Add<LayerNorm>("layer_norm2", config)),
      up_(Add<nn::Linear>("mlp.fc1", config.hidden_size, config.intermediate_size)),
      down_(Add<nn::Linear>("mlp.fc2", config.intermediate_size, config.hidden_size)) {}

nn::Tensors Layer::Forward(const nn::Tensors& inputs) const {
  const at::Tensor normed = attention_norm_(inputs[0]);
  const at::Tensor mixed = at::scaled_dot_product_attention(
      SplitHeads(query_(normed), heads_), SplitHeads(key_(normed), heads_),
      SplitHeads(value_(normed), heads_), /*attn_mask=*/{}, /*dropout_p=*/0, causal_);
  const at::Tensor x = inputs[0] + out_(JoinHeads(mixed));
  return {x + down_(activation_(up_(feed_forward_norm_(x))))};
}

}  // namespace vtrain::models::clip
