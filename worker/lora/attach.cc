#include <algorithm>
#include <utility>

#include <absl/strings/str_join.h>

#include "common/nearest.h"
#include "common/pattern.h"
#include "common/status.h"
#include "worker/lora/lora.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vtrain::lora {
namespace {

std::vector<std::pair<std::string, nn::Linear*>> LinearLayers(nn::Module& module) {
  std::vector<std::pair<std::string, nn::Linear*>> layers;
  for (const auto& [name, inner] : module.Descendants()) {
    if (auto* linear = dynamic_cast<nn::Linear*>(inner)) layers.emplace_back(name, linear);
  }
  return layers;
}

absl::Status CheckPattern(const std::string& pattern, std::vector<std::string> layers) {
  const auto matches_any = [&](const std::string& tried) {
    return std::ranges::any_of(layers, [&](const auto& layer) { return Matches(tried, layer); });
  };
  if (matches_any(pattern)) return absl::OkStatus();
  // PEFT's `target_modules` are the ends of names.
  if (matches_any("*." + pattern)) {
    return Invalid("'", pattern, "' matches no linear layer; a pattern covers the whole name, ",
                   "as '*.", pattern, "' does");
  }
  constexpr size_t kShown = 3;
  std::ranges::stable_sort(layers, {}, [&](const auto& l) { return EditDistance(pattern, l); });
  layers.resize(std::min(layers.size(), kShown));
  return Invalid("'", pattern, "' matches no linear layer; the nearest are '",
                 absl::StrJoin(layers, "', '"), "'");
}

}  // namespace

absl::StatusOr<Adapters> Attach(nn::Module& model, const std::vector<std::string>& patterns,
                                int64_t rank, double alpha) {
  Adapters adapters{.rank = rank, .alpha = alpha};
  for (const auto& [block_name, block] : model.Blocks()) {
    for (const auto& [name, layer] : LinearLayers(*block)) {
      adapters.block_layers[absl::StrCat(block_name, ".", name)] =
          layer->Parameters().front().parameter->shape;
    }
  }
  if (patterns.empty() && adapters.block_layers.empty()) {
    return Invalid("the model has no linear layer in a block");
  }
  const auto layers = LinearLayers(model);
  std::vector<std::string> names;
  names.reserve(layers.size());
  for (const auto& [name, layer] : layers) names.push_back(name);
  for (const std::string& pattern : patterns) VT_RETURN_IF_ERROR(CheckPattern(pattern, names));

  for (const nn::NamedParameter& named : model.Parameters()) {
    named.parameter->fixed = named.parameter->frozen = true;
  }
  for (const auto& [name, layer] : layers) {
    if (patterns.empty() ? !adapters.block_layers.contains(name) : !MatchesAny(patterns, name)) {
      continue;
    }
    layer->AddAdapter(rank, adapters.scale());
    adapters.layers.push_back(name);
  }
  return adapters;
}

}  // namespace vtrain::lora
