#include "worker/models/wan/transformer_blocks.h"

#include <cmath>
#include <vector>

#include "worker/kernels/norms.h"
#include "worker/kernels/pointwise.h"
#include "worker/nn/remade.h"

namespace vtrain::models::wan {
namespace {

// [B, tokens, heads, head_width] each -> [B, tokens, width]
at::Tensor Attend(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  return at::scaled_dot_product_attention(query.transpose(1, 2), key.transpose(1, 2),
                                          value.transpose(1, 2))
      .transpose(1, 2)
      .flatten(2);
}

}  // namespace

at::Tensor RotaryTable(const std::array<int64_t, 3>& grid, int64_t head_width, at::Device device) {
  constexpr double kLongestPeriod = 10000;
  const at::TensorOptions exact = at::device(device).dtype(at::kDouble);
  const int64_t in_space = head_width / 6;
  const std::array<int64_t, 3> pairs{head_width / 2 - 2 * in_space, in_space, in_space};
  std::vector<at::Tensor> parts;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    const at::Tensor rates = at::pow(kLongestPeriod, at::arange(pairs[axis], exact) / -pairs[axis]);
    const at::Tensor angles = at::outer(at::arange(grid[axis], exact), rates);
    std::vector<int64_t> shape{1, 1, 1, pairs[axis], 2};
    shape[axis] = grid[axis];
    const at::Tensor turns = at::stack({angles.cos(), angles.sin()}, 2).to(at::kFloat).view(shape);
    parts.push_back(turns.expand({grid[0], grid[1], grid[2], pairs[axis], 2}));
  }
  const std::vector<at::Tensor> turns = at::cat(parts, 3).unbind(4);
  return at::stack({at::stack({turns[0], turns[0]}, 4), at::stack({-turns[1], turns[1]}, 4)})
      .view({2, -1, head_width});
}

at::Tensor ModulatedNorm(const at::Tensor& x, const at::Tensor& shift, const at::Tensor& scale,
                         double epsilon) {
  return kernels::RowNorm(x, scale + 1, shift, {.centred = true, .epsilon = epsilon});
}

nn::Parameter ModulationTable(int64_t rows, int64_t width) {
  return {.shape = {1, rows, width}, .deviation = 1 / std::sqrt(static_cast<double>(width))};
}

Perceptron::Perceptron(const Names& names, int64_t in, int64_t hidden, int64_t out,
                       Activation activation)
    : first_(Add<nn::Linear>(names[0], in, hidden)),
      second_(Add<nn::Linear>(names[1], hidden, out)),
      activation_(activation) {}

at::Tensor Perceptron::operator()(const at::Tensor& x) const {
  return nn::UseAndRemake(
      [hidden = first_(x), kind = activation_] { return kernels::Activate(hidden, kind); },
      std::cref(second_));
}

HeadProjection::HeadProjection(nn::Module& owner, const TransformerConfig& config,
                               const std::string& name, const std::string& norm_name)
    : linear_(owner.Add<nn::Linear>(name, config.width(), config.width())),
      norm_weight_(norm_name.empty() ? nullptr
                                     : &owner.Add<nn::Module>(norm_name).AddParameter(
                                           "weight", {.shape = {config.width()}, .mean = 1})),
      heads_(config.num_attention_heads),
      epsilon_(config.eps) {}

at::Tensor HeadProjection::operator()(const at::Tensor& x, const at::Tensor& rotary) const {
  at::Tensor y = linear_(x);
  kernels::RowNormOptions options{.epsilon = epsilon_};
  if (rotary.defined()) {
    options.cos = rotary[0];
    options.signed_sin = rotary[1];
  }
  if (norm_weight_ != nullptr) y = kernels::RowNorm(y, norm_weight_->value, {}, options);
  return y.unflatten(2, {heads_, -1});
}

TokenAttention::TokenAttention(const TransformerConfig& config, bool projects_image)
    : query_(*this, config, "to_q", "norm_q"),
      key_(*this, config, "to_k", "norm_k"),
      value_(*this, config, "to_v") {
  if (projects_image) {
    image_key_.emplace(*this, config, "add_k_proj", "norm_added_k");
    image_value_.emplace(*this, config, "add_v_proj");
  }
  out_ = &Add<nn::Linear>("to_out.0", config.width(), config.width());
}

at::Tensor TokenAttention::ToItself(const at::Tensor& x, const at::Tensor& rotary) const {
  const at::Tensor query = query_(x, rotary);
  const at::Tensor key = key_(x, rotary);
  return (*out_)(Attend(query, key, value_(x)));
}

at::Tensor TokenAttention::ToConditions(const at::Tensor& x, const at::Tensor& text,
                                        const at::Tensor& image) const {
  const at::Tensor query = query_(x);
  at::Tensor seen = Attend(query, key_(text), value_(text));
  if (image_key_ && image_value_) {
    seen = seen + Attend(query, (*image_key_)(image), (*image_value_)(image));
  }
  return (*out_)(seen);
}

TransformerBlock::TransformerBlock(const TransformerConfig& config)
    : epsilon_(config.eps),
      modulation_(AddParameter("scale_shift_table", ModulationTable(6, config.width()))),
      self_attention_(Add<TokenAttention>("attn1", config, false)),
      cross_norm_(config.cross_attn_norm ? &Add<nn::LayerNorm>("norm2", config.width(), config.eps)
                                         : nullptr),
      cross_attention_(Add<TokenAttention>("attn2", config, config.added_kv_proj_dim > 0)),
      feed_forward_(Add<Perceptron>("ffn", Perceptron::kFeedForward, config.width(), config.ffn_dim,
                                    config.width(), Perceptron::Activation::kTanhGelu)) {}

nn::Tensors TransformerBlock::Forward(const nn::Tensors& inputs) const {
  // A shift, a scale and a gate for self-attention, and three more for the feed-forward layers.
  const nn::Tensors by_time = (inputs[kTime] + modulation_.value).chunk(6, 1);
  at::Tensor x = inputs[kTokens];
  at::Tensor normed = ModulatedNorm(x, by_time[0], by_time[1], epsilon_);
  x = kernels::AddGated(x, self_attention_.ToItself(normed, inputs[kRotary]), by_time[2]);
  normed = cross_norm_ == nullptr ? x : (*cross_norm_)(x);
  x = x + cross_attention_.ToConditions(normed, inputs[kText],
                                        inputs.size() > kImage ? inputs[kImage] : at::Tensor());
  normed = ModulatedNorm(x, by_time[3], by_time[4], epsilon_);
  return {kernels::AddGated(x, feed_forward_(normed), by_time[5])};
}

}  // namespace vtrain::models::wan
