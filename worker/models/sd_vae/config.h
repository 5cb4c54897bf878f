#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::sd_vae {

// The keys of diffusers' AutoencoderKL. The defaults are Stable Diffusion's, and not that class's.
struct VaeConfig {
  int64_t latent_channels = 4;
  std::vector<int64_t> block_out_channels{128, 256, 512, 512};
  int64_t layers_per_block = 2;
  int64_t norm_num_groups = 32;
  bool mid_block_add_attention = true;
  bool use_quant_conv = true;
  bool use_post_quant_conv = true;
  // What only the model's later users read.
  nlohmann::json carried = {{"scaling_factor", 0.18215}};

  // Throws std::invalid_argument, starting with the key at fault.
  static VaeConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  size_t levels() const { return block_out_channels.size(); }
};

}  // namespace vtrain::models::sd_vae
