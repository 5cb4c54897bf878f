#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::wan {

// The keys of diffusers' AutoencoderKLWan, with its spelling. The defaults are Wan 2.1.
struct VaeConfig {
  int64_t base_dim = 96;
  int64_t decoder_base_dim = 0;
  int64_t z_dim = 16;
  std::vector<int64_t> dim_mult{1, 2, 4, 4};
  int64_t num_res_blocks = 2;
  std::vector<double> attn_scales;
  std::vector<bool> temperal_downsample{false, true, true};
  double dropout = 0;
  std::vector<double> latents_mean;
  std::vector<double> latents_std;
  bool is_residual = false;
  int64_t patch_size = 1;

  // Throws std::invalid_argument, starting with the key at fault.
  static VaeConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t pixel_channels() const { return 3 * patch_size * patch_size; }
  int64_t time_compression() const;
  int64_t space_compression() const { return patch_size << temperal_downsample.size(); }
};

}  // namespace vtrain::models::wan
