#pragma once

#include <memory>

#include <torch/csrc/autograd/autograd.h>

#include "tests/support/tensors.h"
#include "worker/models/registry.h"

namespace vtrain::models {

inline std::unique_ptr<Denoiser> TinyDenoiser() {
  return DenoiserNamed("wan_transformer").create(nlohmann::json::parse(R"({
      "num_attention_heads": 2, "attention_head_dim": 8, "in_channels": 5, "out_channels": 2,
      "text_dim": 6, "freq_dim": 8, "ffn_dim": 12, "num_layers": 2, "image_dim": 7,
      "added_kv_proj_dim": 16, "rope_max_seq_len": 4})"));
}

inline Denoiser::Inputs TinyInputs(int64_t batch, at::Device device) {
  at::manual_seed(1);
  return {at::randn({batch, 3, 4, 6, 5}).to(device), (at::rand({batch}) * 1000).to(device),
          at::randn({batch, 3, 6}).to(device), at::randn({batch, 2, 7}).to(device)};
}

// The prediction and every parameter's gradient, in one vector.
inline at::Tensor PredictionAndGradients(Denoiser& model, const Denoiser::Inputs& inputs) {
  nn::Tensors parameters;
  for (const nn::NamedParameter& named : model.Parameters()) {
    parameters.push_back(named.parameter->value);
  }
  const at::Tensor prediction = model.Predict(inputs);
  nn::Tensors all = torch::autograd::grad({prediction.square().sum()}, parameters);
  all.push_back(prediction.detach());
  for (at::Tensor& tensor : all) tensor = tensor.flatten();
  return at::cat(all);
}

}  // namespace vtrain::models
