#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/config_reader.h"

namespace vtrain::models {

using Activation = at::Tensor (*)(const at::Tensor&);

// By transformers' name for it, which the config has under `key`.
inline Activation ActivationNamed(const std::string& key, const std::string& name) {
  const Activation tanh_gelu = [](const at::Tensor& x) { return at::gelu(x, "tanh"); };
  const std::map<std::string, Activation> all{
      {"gelu", [](const at::Tensor& x) { return at::gelu(x); }},
      {"gelu_new", tanh_gelu},
      {"gelu_pytorch_tanh", tanh_gelu},
      {"quick_gelu", [](const at::Tensor& x) { return x * at::sigmoid(1.702 * x); }},
      {"relu", at::relu},
      {"silu", at::silu}};
  nlohmann::json names;
  for (const auto& entry : all) names.push_back(entry.first);
  RequireChoice(key, name, names);
  return all.at(name);
}

}  // namespace vtrain::models
