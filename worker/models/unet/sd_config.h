// The configs of diffusers' UNet2DConditionModel and ControlNetModel, as far as Stable Diffusion
// 1.x and DisCo use them. FromJson throws std::invalid_argument, starting with the key.
#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::unet {

// The part of a UNet that a ControlNet copies.
struct TrunkConfig {
  int64_t in_channels = 4;
  std::vector<int64_t> block_out_channels{320, 640, 1280, 1280};
  std::vector<bool> down_attends{true, true, true, false};
  int64_t layers_per_block = 2;
  int64_t heads = 8;  // diffusers calls it attention_head_dim.
  int64_t cross_attention_dim = 1280;
  int64_t norm_num_groups = 32;
  double norm_eps = 1e-5;
  // With DisCo's layers across frames. The block types then end in 3D.
  bool temporal = false;
};

struct SdUnetConfig {
  static SdUnetConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  TrunkConfig trunk;
  int64_t out_channels = 4;
  std::vector<bool> up_attends{false, true, true, true};
  nlohmann::json sample_size;  // Carried.
};

struct ControlNetConfig {
  static ControlNetConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  TrunkConfig trunk;
  // The hint is a latent, and one convolution embeds it. The two keys below then do not apply.
  bool use_sd_vae = false;
  int64_t conditioning_channels = 3;
  std::vector<int64_t> conditioning_embedding_out_channels{16, 32, 96, 256};
};

}  // namespace vtrain::models::unet
