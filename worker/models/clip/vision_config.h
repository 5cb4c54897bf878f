#pragma once

#include <cstdint>

#include <nlohmann/json.hpp>

#include "worker/models/clip/layer.h"

namespace vtrain::models::clip {

// The keys of transformers' CLIPVisionConfig that shape the hidden states, with their defaults.
struct VisionConfig {
  // Also takes a whole CLIPModel's config. Errors are std::invalid_argument, starting with the key.
  static VisionConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t patches_per_side() const { return image_size / patch_size; }

  LayerConfig layer;
  int64_t num_hidden_layers = 12;
  int64_t image_size = 224;
  int64_t patch_size = 32;
};

}  // namespace vtrain::models::clip
