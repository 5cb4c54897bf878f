// A decoder layer with two experts, which share one attention.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

#include "worker/kernels/span_attention.h"
#include "worker/models/lance/config.h"
#include "worker/models/qwen_layers.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vtrain::models::lance {

// The weights of a layer for one kind of token. They belong to `layer`.
class Expert {
 public:
  Expert(nn::Module& layer, const Config& config, const std::string& suffix);

  // [n, width] -> [n, heads + 2 * key heads, D]: queries, keys and values, before the RoPE.
  at::Tensor BeforeAttention(const at::Tensor& x) const;
  // x: [n, width]; attended: [n, heads * D]
  at::Tensor AfterAttention(const at::Tensor& x, const at::Tensor& attended) const;

 private:
  int64_t head_dim_;
  qwen::RmsNorm& attention_norm_;
  nn::Linear &query_, &key_, &value_, &out_;
  qwen::RmsNorm *query_norm_ = nullptr, *key_norm_ = nullptr;
  qwen::RmsNorm& mlp_norm_;
  qwen::GatedMlp& mlp_;
};

// Each expert keeps its tokens together, and they meet in the pack's order only to attend.
struct States {
  at::Tensor understanding, generation;
  // Of the past and of these tokens, in the pack's order. Only if they are remembered.
  at::Tensor keys, values;
};

// What every layer needs to know of a pack.
struct Arrangement {
  qwen::Rotation rotation;
  at::Tensor places;  // long [N]: where the understanding and then the generation tokens are.
  at::Tensor rows;    // Its inverse.
  at::Tensor spans;   // From SpanTable, on the CPU.
};

// A block takes only tensors.
at::Tensor SpanTable(std::span<const kernels::Span> spans);
std::vector<kernels::Span> SpansOf(const at::Tensor& table);

class Layer final : public nn::Block {
 public:
  Layer(const Config& config, bool detach_understanding);

  States Next(const States& states, const Arrangement& arrangement) const;

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  int64_t heads_, key_heads_;
  bool detach_understanding_;
  Expert understanding_, generation_;
};

}  // namespace vtrain::models::lance
