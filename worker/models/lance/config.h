#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::lance {

// The defaults are those of Lance's released weights, but for the RoPE. Errors are
// std::invalid_argument, starting with the key.
struct Config {
  // Takes the keys below and no others, or a whole file as OwnKeys does.
  static Config FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;
  // As `llm_config.json`, with the keys that Lance has on its command line too.
  nlohmann::json ToPublished() const;

  // Of one latent token, in the order (frame, row, column, channel).
  int64_t patch_features() const {
    return latent_patch_size[0] * latent_patch_size[1] * latent_patch_size[2] * latent_channels;
  }

  int64_t vocab_size = 151936;
  int64_t hidden_size = 2048;
  int64_t intermediate_size = 11008;
  int64_t num_hidden_layers = 36;
  int64_t num_attention_heads = 16;
  int64_t num_key_value_heads = 2;
  int64_t head_dim = 128;      // Left out, it is the width over the heads.
  bool attention_bias = true;  // Of queries, keys and values.
  double rms_norm_eps = 1e-6;
  double rope_theta = 1e6;
  double initializer_range = 0.02;
  // A Qwen file has no head of its own. The two are trained apart all the same.
  bool tie_word_embeddings = false;

  bool qk_norm = true;
  // Left out, it is whether there is an `mrope_section`.
  bool multimodal_rope = false;
  // How many of the frequencies turn with time, row and column. Left out, it is 2:3:3.
  std::vector<int64_t> mrope_section;

  std::vector<int64_t> latent_patch_size{1, 1, 1};
  int64_t latent_channels = 48;
  // Stretches each latent's cells over `max_num_frames / 4 + 1` frames and `max_latent_size` rows
  // and columns. Nothing else depends on those two.
  bool interpolate_pos = false;
  int64_t max_latent_size = 64;
  int64_t max_num_frames = 121;

  int64_t vision_width = 2048;  // Left out, it is `hidden_size`.
  // Two layers between the tower and the language model. Left out, it is whether the widths differ.
  bool connector = false;
};

// Config's keys from Lance's `llm_config.json`, or the `config.json` of a Qwen2, Qwen3 or
// Qwen2.5-VL. It refuses what would make that another function, such as sliding windows.
nlohmann::json OwnKeys(const nlohmann::json& published);

}  // namespace vtrain::models::lance
