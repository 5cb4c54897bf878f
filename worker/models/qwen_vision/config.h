#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::qwen_vision {

inline constexpr char kModelType[] = "qwen2_5_vl_vision";

// The keys of transformers' Qwen2_5_VLVisionConfig, with the values of the 3B model. Errors are
// std::invalid_argument, starting with the key.
struct Config {
  // Takes the keys below and no others, or a whole file as OwnKeys does.
  static Config FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;
  // As `config.json`.
  nlohmann::json ToPublished() const;

  // The pixels on each side of one merged token.
  int64_t grid() const { return patch_size * spatial_merge_size; }
  int64_t merged_width() const { return hidden_size * spatial_merge_size * spatial_merge_size; }

  int64_t depth = 32;
  int64_t hidden_size = 1280;
  int64_t intermediate_size = 3420;
  int64_t num_heads = 16;
  int64_t out_hidden_size = 2048;
  int64_t patch_size = 14;
  int64_t temporal_patch_size = 2;
  int64_t spatial_merge_size = 2;
  int64_t window_size = 112;
  std::vector<int64_t> fullatt_block_indexes{7, 15, 23, 31};
};

// Config's keys from the tower's `config.json`, or from one that has it as `vision_config`.
nlohmann::json OwnKeys(const nlohmann::json& published);

}  // namespace vtrain::models::qwen_vision
