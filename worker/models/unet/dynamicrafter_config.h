// The `params` of the UNet and the Resampler in DynamiCrafter's YAML files. The defaults are
// ShowHowTo's. FromJson throws std::invalid_argument, starting with the key.
#pragma once

#include <cstdint>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::unet {

struct DynamiCrafterConfig {
  static DynamiCrafterConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t in_channels = 8;
  int64_t out_channels = 4;
  int64_t model_channels = 320;
  std::vector<int64_t> channel_mult{1, 2, 4, 4};
  std::vector<int64_t> attention_resolutions{4, 2, 1};  // By how much these levels are scaled down.
  int64_t num_res_blocks = 2;
  int64_t num_head_channels = 64;
  int64_t context_dim = 1024;
  double dropout = 0.1;
  int64_t default_fs = 3;
  int64_t temporal_length = 16;  // Carried: no layer depends on the number of frames.
};

struct ResamplerConfig {
  static ResamplerConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t dim = 1024;
  int64_t depth = 4;
  int64_t dim_head = 64;
  int64_t heads = 12;
  int64_t num_queries = 16;
  int64_t video_length = 16;
  int64_t embedding_dim = 1280;
  int64_t output_dim = 1024;
  int64_t ff_mult = 4;
};

}  // namespace vtrain::models::unet
