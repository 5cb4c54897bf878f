#pragma once

#include <array>
#include <cstdint>

#include <nlohmann/json.hpp>

namespace vtrain::models::wan {

// The config of diffusers' WanTransformer3DModel, whose defaults are the 14B text-to-video model.
struct TransformerConfig {
  // Also takes the spelling of Wan's own config.json. Throws std::invalid_argument.
  static TransformerConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t width() const { return num_attention_heads * attention_head_dim; }

  std::array<int64_t, 3> patch_size{1, 2, 2};
  int64_t num_attention_heads = 40;
  int64_t attention_head_dim = 128;
  int64_t in_channels = 16;
  int64_t out_channels = 16;
  int64_t text_dim = 4096;
  int64_t freq_dim = 256;
  int64_t ffn_dim = 13824;
  int64_t num_layers = 40;
  bool cross_attn_norm = true;
  double eps = 1e-6;
  int64_t image_dim = 0;          // 0 for null.
  int64_t added_kv_proj_dim = 0;  // 0 for null: an image's tokens then join the text's.
  int64_t rope_max_seq_len = 1024;
};

}  // namespace vtrain::models::wan
