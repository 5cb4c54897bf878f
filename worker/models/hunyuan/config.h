#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::hunyuan {

// The keys of diffusers' AutoencoderKLHunyuanVideo, with its defaults. Tencent's are read too.
struct VaeConfig {
  static constexpr int64_t kTimeCompression = 4;

  int64_t latent_channels = 16;
  std::vector<int64_t> block_out_channels{128, 256, 512, 512};
  int64_t layers_per_block = 2;
  int64_t norm_num_groups = 32;
  int64_t spatial_compression_ratio = 8;
  bool mid_block_add_attention = true;
  // What only the model's later users read.
  nlohmann::json carried = {{"scaling_factor", 0.476986}};

  // Throws std::invalid_argument, starting with the key at fault.
  static VaeConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  // Whether a factor of two follows a level. Encoder and decoder each count from their own input.
  bool ResamplesSpace(size_t level) const { return (2 << level) <= spatial_compression_ratio; }
  bool ResamplesTime(size_t level) const {
    return level + 3 >= block_out_channels.size() && level + 1 < block_out_channels.size();
  }
};

}  // namespace vtrain::models::hunyuan
