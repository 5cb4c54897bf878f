#include "worker/models/t5/layers.h"

#include <cmath>
#include <string>

#include "worker/models/heads.h"

namespace vtrain::models::t5 {
namespace {

nn::Linear& AddLinear(nn::Module& parent, const std::string& name, int64_t in, int64_t out) {
  return parent.Add<nn::Linear>(name, in, out, nn::Bias::kNone);
}

}  // namespace

// Each direction has half of the buckets. Half of those hold one distance each, and the rest widen
// geometrically up to the largest distance.
at::Tensor PositionBuckets(const EncoderConfig& config, int64_t length, at::Device device) {
  const int64_t each_way = config.relative_attention_num_buckets / 2;
  const int64_t exact = each_way / 2;
  const at::Tensor positions = at::arange(length, at::device(device).dtype(at::kLong));
  const at::Tensor offset = positions.unsqueeze(0) - positions.unsqueeze(1);
  const at::Tensor distance = offset.abs();
  // In fp32 and in this order, since rounding decides some distances that lie on a boundary.
  const double range =
      std::log(static_cast<double>(config.relative_attention_max_distance) / exact);
  const at::Tensor steps =
      (distance.clamp_min(exact).to(at::kFloat) / exact).log() / range * (each_way - exact);
  const at::Tensor far = (steps.to(at::kLong) + exact).clamp_max(each_way - 1);
  return at::where(distance < exact, distance, far) + (offset > 0).to(at::kLong) * each_way;
}

RmsNorm::RmsNorm(const EncoderConfig& config)
    : epsilon_(config.layer_norm_epsilon),
      weight_(AddParameter("weight", {.shape = {config.d_model}, .mean = 1})) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  const at::Tensor wide = x.to(at::promote_types(x.scalar_type(), at::kFloat));
  const at::Tensor unit = wide * (wide.square().mean(-1, /*keepdim=*/true) + epsilon_).rsqrt();
  return weight_.value * unit.to(x.scalar_type());
}

AttentionLayer::AttentionLayer(const EncoderConfig& config, bool has_position_table)
    : heads_(config.num_heads),
      position_table_(has_position_table
                          ? &AddParameter("SelfAttention.relative_attention_bias.weight",
                                          {.shape = {config.relative_attention_num_buckets, heads_},
                                           .deviation = 1 / std::sqrt(config.d_model)})
                          : nullptr),
      norm_(Add<RmsNorm>("layer_norm", config)),
      query_(AddLinear(*this, "SelfAttention.q", config.d_model, heads_ * config.d_kv)),
      key_(AddLinear(*this, "SelfAttention.k", config.d_model, heads_ * config.d_kv)),
      value_(AddLinear(*this, "SelfAttention.v", config.d_model, heads_ * config.d_kv)),
      out_(AddLinear(*this, "SelfAttention.o", heads_ * config.d_kv, config.d_model)) {}

at::Tensor AttentionLayer::PositionBias(const at::Tensor& buckets) const {
  return at::embedding(position_table_->value, buckets)
      .permute({2, 0, 1})
      .unsqueeze(0)
      .contiguous();
}

at::Tensor AttentionLayer::operator()(const at::Tensor& x, const at::Tensor& position_bias) const {
  const at::Tensor normed = norm_(x);
  // T5 does not divide the scores by the root of the head's width.
  const at::Tensor mixed = at::scaled_dot_product_attention(
      SplitHeads(query_(normed), heads_), SplitHeads(key_(normed), heads_),
      SplitHeads(value_(normed), heads_), position_bias, /*dropout_p=*/0, /*is_causal=*/false,
      /*scale=*/1.0);
  return x + out_(JoinHeads(mixed));
}

FeedForwardLayer::FeedForwardLayer(const EncoderConfig& config)
    : activation_(ActivationNamed("dense_act_fn", config.dense_act_fn)),
      norm_(Add<RmsNorm>("layer_norm", config)),
      activated_(AddLinear(*this, config.is_gated_act ? "DenseReluDense.wi_0" : "DenseReluDense.wi",
                           config.d_model, config.d_ff)),
      gated_(config.is_gated_act
                 ? &AddLinear(*this, "DenseReluDense.wi_1", config.d_model, config.d_ff)
                 : nullptr),
      out_(AddLinear(*this, "DenseReluDense.wo", config.d_ff, config.d_model)) {}

at::Tensor FeedForwardLayer::operator()(const at::Tensor& x) const {
  const at::Tensor normed = norm_(x);
  const at::Tensor hidden = activation_(activated_(normed));
  return x + out_(gated_ == nullptr ? hidden : hidden * (*gated_)(normed));
}

}  // namespace vtrain::models::t5
