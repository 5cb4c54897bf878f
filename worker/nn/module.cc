#include "worker/nn/module.h"

#include <ATen/CPUGeneratorImpl.h>

#include "worker/nn/block.h"

namespace vtrain::nn {

at::Tensor InitialValue(const NamedParameter& named, RandomKey key) {
  const Parameter& parameter = *named.parameter;
  const at::Tensor value = at::empty(parameter.shape, at::device(at::kCPU));
  const at::Generator generator = at::detail::createCPUGenerator(key.With(named.name).value());
  if (parameter.deviation > 0) return value.normal_(parameter.mean, parameter.deviation, generator);
  return value.uniform_(parameter.mean - parameter.spread, parameter.mean + parameter.spread,
                        generator);
}

std::vector<NamedParameter> Module::Parameters() {
  std::vector<NamedParameter> all;
  all.reserve(parameters_.size());
  for (auto& [name, parameter] : parameters_) all.push_back({name, &parameter, nullptr});
  for (auto& [name, child] : children_) {
    const auto* block = dynamic_cast<const Block*>(child.get());
    for (const NamedParameter& inner : child->Parameters()) {
      all.push_back(
          {name + "." + inner.name, inner.parameter, block != nullptr ? block : inner.block});
    }
  }
  return all;
}

std::vector<std::pair<std::string, Module*>> Module::Descendants() {
  std::vector<std::pair<std::string, Module*>> all;
  for (auto& [name, child] : children_) {
    all.emplace_back(name, child.get());
    const std::string prefix = name + ".";
    for (const auto& [inner, module] : child->Descendants())
      all.emplace_back(prefix + inner, module);
  }
  return all;
}

std::vector<std::pair<std::string, Block*>> Module::Blocks() {
  std::vector<std::pair<std::string, Block*>> all;
  for (auto& [name, child] : children_) {
    if (auto* block = dynamic_cast<Block*>(child.get())) {
      all.emplace_back(name, block);
      continue;
    }
    const std::string prefix = name + ".";
    for (const auto& [inner, block] : child->Blocks()) all.emplace_back(prefix + inner, block);
  }
  return all;
}

void Module::SetTraining(bool training) {
  training_ = training;
  for (auto& [name, child] : children_) child->SetTraining(training);
}

Parameter& Module::AddParameter(std::string name, Parameter parameter) {
  return parameters_.emplace_back(std::move(name), std::move(parameter)).second;
}

}  // namespace vtrain::nn
