#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace vtrain::models::dc_ae {

inline constexpr const char* kConvolutional = "ResBlock";
inline constexpr const char* kAttentive = "EViTS5_GLU";
inline constexpr int64_t kHeadWidth = 32;

// Open-Sora has no config file for this model. The keys follow its fields, with one entry for each
// stage, and the defaults are its dc-ae-f32t4c128.
struct AutoencoderConfig {
  int64_t latent_channels = 128;
  std::vector<int64_t> width_list{128, 256, 512, 512, 1024, 1024};
  std::vector<std::string> block_type{kConvolutional, kConvolutional, kConvolutional,
                                      kAttentive,     kAttentive,     kAttentive};
  std::vector<int64_t> encoder_depth_list{2, 2, 2, 3, 3, 3};
  std::vector<int64_t> decoder_depth_list{3, 3, 3, 3, 3, 3};
  // Between each stage and the next.
  std::vector<bool> temporal_downsample{false, false, false, true, true};
  // What only the model's later users read.
  nlohmann::json carried = nlohmann::json::object();

  // Throws std::invalid_argument, starting with the key at fault.
  static AutoencoderConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;
};

}  // namespace vtrain::models::dc_ae
