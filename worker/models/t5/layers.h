// The layers of T5's encoder. Activations are [B, L, width].
#pragma once

#include <ATen/ATen.h>

#include "worker/models/activation.h"
#include "worker/models/t5/config.h"
#include "worker/nn/layers.h"

namespace vtrain::models::t5 {

// Which row of a position table each query takes for each key: long [length, length].
at::Tensor PositionBuckets(const EncoderConfig& config, int64_t length, at::Device device);

class RmsNorm : public nn::Module {
 public:
  explicit RmsNorm(const EncoderConfig& config);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  double epsilon_;
  nn::Parameter& weight_;
};

// Both layers take the norm of their input, and add their result to it.
class AttentionLayer : public nn::Module {
 public:
  AttentionLayer(const EncoderConfig& config, bool has_position_table);

  bool has_position_table() const { return position_table_ != nullptr; }
  // [L, L] -> [1, heads, L, L]
  at::Tensor PositionBias(const at::Tensor& buckets) const;

  at::Tensor operator()(const at::Tensor& x, const at::Tensor& position_bias) const;

 private:
  int64_t heads_;
  nn::Parameter* position_table_;
  RmsNorm& norm_;
  nn::Linear &query_, &key_, &value_, &out_;
};

class FeedForwardLayer : public nn::Module {
 public:
  explicit FeedForwardLayer(const EncoderConfig& config);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  Activation activation_;
  RmsNorm& norm_;
  nn::Linear& activated_;
  nn::Linear* gated_;
  nn::Linear& out_;
};

}  // namespace vtrain::models::t5
