// The layers of Wan's transformer. Activations are [B, tokens, width].
#pragma once

#include <array>
#include <optional>
#include <string>

#include <ATen/ATen.h>

#include "worker/kernels/activation.h"
#include "worker/models/wan/transformer_config.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::models::wan {

// How each pair of a head's channels turns at each place of a grid of frames, rows and columns:
// fp32 [2, tokens, head_width], which are RowNormOptions' `cos` and `signed_sin`.
at::Tensor RotaryTable(const std::array<int64_t, 3>& grid, int64_t head_width, at::Device device);

// Layer norm, times `1 + scale`, plus `shift`, computed in fp32. Those two are fp32 [B, 1, width].
at::Tensor ModulatedNorm(const at::Tensor& x, const at::Tensor& shift, const at::Tensor& scale,
                         double epsilon);

// Learned offsets to the time's embedding, [1, rows, width].
nn::Parameter ModulationTable(int64_t rows, int64_t width);

// Two linear layers with an activation between them.
class Perceptron final : public nn::Module {
 public:
  using Activation = kernels::Activation;
  using Names = std::array<const char*, 2>;
  static constexpr Names kFeedForward{"net.0.proj", "net.2"}, kEmbedder{"linear_1", "linear_2"};

  Perceptron(const Names& names, int64_t in, int64_t hidden, int64_t out, Activation activation);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  nn::Linear &first_, &second_;
  Activation activation_;
};

// A linear layer and, for queries and keys, an RMS norm across all heads.
class HeadProjection {
 public:
  // The layers become `owner`'s. With an empty `norm_name` there is no norm.
  HeadProjection(nn::Module& owner, const TransformerConfig& config, const std::string& name,
                 const std::string& norm_name = "");

  // -> [B, tokens, heads, head_width]. The norm's pass also turns it by any `rotary` table.
  at::Tensor operator()(const at::Tensor& x, const at::Tensor& rotary = {}) const;

 private:
  nn::Linear& linear_;
  nn::Parameter* norm_weight_;
  int64_t heads_;
  double epsilon_;
};

class TokenAttention final : public nn::Module {
 public:
  TokenAttention(const TransformerConfig& config, bool projects_image);

  at::Tensor ToItself(const at::Tensor& x, const at::Tensor& rotary) const;
  // The text and the image each have a softmax of their own, and the results are added.
  at::Tensor ToConditions(const at::Tensor& x, const at::Tensor& text,
                          const at::Tensor& image) const;

 private:
  HeadProjection query_, key_, value_;
  std::optional<HeadProjection> image_key_, image_value_;
  nn::Linear* out_;
};

class TransformerBlock final : public nn::Block {
 public:
  // The places of Run's inputs. `kTime` is fp32 [B, 6, width]; `kImage` is there only for a config
  // with added_kv_proj_dim.
  enum Input { kTokens, kTime, kRotary, kText, kImage };

  explicit TransformerBlock(const TransformerConfig& config);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  double epsilon_;
  nn::Parameter& modulation_;
  TokenAttention& self_attention_;
  nn::LayerNorm* cross_norm_;
  TokenAttention& cross_attention_;
  Perceptron& feed_forward_;
};

}  // namespace vtrain::models::wan
