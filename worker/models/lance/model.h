#pragma once

#include <cstdint>
#include <vector>

#include <ATen/ATen.h>

#include "worker/models/lance/config.h"
#include "worker/models/lance/pack.h"
#include "worker/models/qwen_layers.h"
#include "worker/nn/layers.h"

namespace vtrain::models::lance {

class Layer;

// Each layer's keys and values of a sample's tokens so far. It starts empty, and a copy is cheap.
struct Memory {
  std::vector<at::Tensor> keys, values;
};

// Lance, under its own tensor names, without the vision tower. Each decoder layer is a block.
class Model : public nn::Module {
 public:
  // With `detach_understanding`, no gradient passes through text and vision tokens.
  explicit Model(Config config, bool detach_understanding = false);

  const Config& config() const { return config_; }

  // [N, hidden_size] after the last norm, in the pack's order and the parameters' type. Every block
  // runs once and joins the graph, even for an empty pack. A kind that has no tokens may leave its
  // tensors undefined.
  //
  // With a memory, the pack is the next part of one sample. It sees what is remembered, and its
  // spans are remembered in turn, but for a last one of noise.
  at::Tensor Hidden(const Pack& pack, Memory* memory = nullptr) const;

  // The next three take rows of that, or none, and give fp32.

  // [m, patch features]
  at::Tensor Velocity(const at::Tensor& rows) const;
  // [n]: the cross-entropy over the first `vocabulary` tokens, and 0 for a label outside them. Only
  // a chunk of the logits exists at a time, also in backward.
  at::Tensor TokenLosses(const at::Tensor& rows, const at::Tensor& labels,
                         int64_t vocabulary) const;
  // [n, vocab_size]
  at::Tensor Logits(const at::Tensor& rows) const;

 private:
  void SetInitialValues();
  at::Tensor EmbedUnderstanding(const Pack& pack) const;
  at::Tensor EmbedLatents(const Pack& pack) const;

  Config config_;
  bool detach_understanding_;
  nn::Parameter &embeddings_, &head_;
  nn::Linear *connector_in_ = nullptr, *connector_out_ = nullptr;
  nn::Linear &time_in_, &time_out_, &from_latent_;
  std::vector<Layer*> layers_;
  qwen::RmsNorm &understanding_norm_, &generation_norm_;
  nn::Linear& to_latent_;
};

}  // namespace vtrain::models::lance
