#include "worker/models/clip/tower.h"

#include <algorithm>
#include <utility>

namespace vtrain::models::clip {

nlohmann::json TowerPart(const nlohmann::json& config, const std::string& key,
                         const std::string& model_type) {
  if (!config.contains(key)) return config;
  RequireChoice("model_type", config.value("model_type", nlohmann::json("clip")), {"clip"});
  nlohmann::json part = config[key];
  Require(part.is_object(), key, "expected keys and their values");
  part["model_type"] = model_type;
  return part;
}

void ReadLayerLast(ConfigReader& reader, LayerConfig& layer) {
  reader.Read("hidden_size", layer.hidden_size);
  reader.Read("intermediate_size", layer.intermediate_size);
  reader.Read("num_attention_heads", layer.num_attention_heads);
  reader.Read("hidden_act", layer.hidden_act);
  reader.Read("layer_norm_eps", layer.layer_norm_eps);
  reader.RefuseUnknownKeys();
  Require(layer.hidden_size % layer.num_attention_heads == 0, "num_attention_heads",
          "must divide hidden_size, " + std::to_string(layer.hidden_size));
  Require(layer.layer_norm_eps > 0, "layer_norm_eps", "must be above 0");
}

nlohmann::json WithLayer(nlohmann::json others, const LayerConfig& layer) {
  others.update({{"hidden_size", layer.hidden_size},
                 {"intermediate_size", layer.intermediate_size},
                 {"num_attention_heads", layer.num_attention_heads},
                 {"hidden_act", layer.hidden_act},
                 {"layer_norm_eps", layer.layer_norm_eps}});
  return others;
}

Layers::Layers(const LayerConfig& config, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    layers_.push_back(&Add<Layer>(nn::Indexed("layers", i), config));
  }
}

at::Tensor Layers::operator()(at::Tensor x, int64_t skipped) const {
  TORCH_CHECK(skipped >= 0 && skipped <= std::ssize(layers_), "num_hidden_layers: cannot skip ",
              skipped, " of ", layers_.size());
  for (int64_t i = 0; i < std::ssize(layers_) - skipped; ++i) x = (*layers_[i])(x);
  return x;
}

std::map<std::string, at::Tensor> TowerTensors(std::map<std::string, at::Tensor> published,
                                               std::string_view prefix,
                                               std::initializer_list<std::string_view> unused) {
  std::map<std::string, at::Tensor> own;
  while (!published.empty()) {
    auto entry = published.extract(published.begin());
    std::string& name = entry.key();
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    const auto starts = [&](std::string_view start) { return name.starts_with(start); };
    if (std::ranges::none_of(unused, starts)) own.insert(std::move(entry));
  }
  return own;
}

}  // namespace vtrain::models::clip
