// What CLIP's two towers have in common beside their layer.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/clip/layer.h"
#include "worker/models/config_reader.h"

namespace vtrain::models::clip {

inline constexpr double kEmbeddingDeviation = 0.02;

// `config` itself, or its `key` if it is a whole CLIPModel's.
nlohmann::json TowerPart(const nlohmann::json& config, const std::string& key,
                         const std::string& model_type);

// Also refuses unknown keys, so it is the last to read.
void ReadLayerLast(ConfigReader& reader, LayerConfig& layer);
// `others`, with the layer's keys.
nlohmann::json WithLayer(nlohmann::json others, const LayerConfig& layer);

// Named `encoder`.
class Layers : public nn::Module {
 public:
  Layers(const LayerConfig& config, int64_t count);

  // Without the last `skipped`.
  at::Tensor operator()(at::Tensor x, int64_t skipped) const;

 private:
  std::vector<const Layer*> layers_;
};

// Removes `prefix` from each name, and then drops those that start with one of `unused`.
std::map<std::string, at::Tensor> TowerTensors(std::map<std::string, at::Tensor> published,
                                               std::string_view prefix,
                                               std::initializer_list<std::string_view> unused);

}  // namespace vtrain::models::clip
