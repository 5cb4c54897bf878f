#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "common/nearest.h"

namespace vtrain::models {

// transformers saves settings for decoding, task heads and tokenisers beside a model's own, and
// which ones changes with each release. This drops them from a file that it wrote, but leaves what
// looks like a misspelling of one of `own` for ConfigReader to refuse.
inline nlohmann::json WithoutForeignKeys(const nlohmann::json& config,
                                         const std::vector<std::string>& own) {
  if (config.is_null()) return nlohmann::json::object();
  if (!config.is_object()) throw std::invalid_argument("config: expected keys and their values");
  const std::vector<std::string> signatures{"architectures", "feature_extractor_type",
                                            "image_processor_type", "model_type",
                                            "transformers_version"};
  if (std::ranges::none_of(signatures, [&](const auto& key) { return config.contains(key); })) {
    return config;
  }
  constexpr size_t kSlips = 2;
  nlohmann::json kept = nlohmann::json::object();
  for (const auto& item : config.items()) {
    const std::string& key = item.key();
    // These only look like `num_heads` and `num_layers`.
    if (key == "num_beams" || key == "num_labels") continue;
    if (EditDistance(key, Nearest(key, own)) <= kSlips) kept[key] = item.value();
  }
  return kept;
}

}  // namespace vtrain::models
