#include "worker/models/dc_ae/config.h"

#include "worker/models/config_reader.h"

namespace vtrain::models::dc_ae {
namespace {

void CheckLengths(const AutoencoderConfig& config) {
  const size_t stages = config.width_list.size();
  Require(stages >= 1 && stages <= 12, "width_list", "needs 1 to 12 entries");
  const std::string as_many = "needs " + std::to_string(stages) + " entries, as width_list has";
  Require(config.block_type.size() == stages, "block_type", as_many);
  Require(config.encoder_depth_list.size() == stages, "encoder_depth_list", as_many);
  Require(config.decoder_depth_list.size() == stages, "decoder_depth_list", as_many);
  Require(config.temporal_downsample.size() + 1 == stages, "temporal_downsample",
          "needs " + std::to_string(stages - 1) + " entries, one fewer than width_list");
}

// The shortcuts average or repeat whole runs of channels, for images too.
void CheckWidths(const AutoencoderConfig& config) {
  const std::vector<int64_t>& widths = config.width_list;
  for (size_t stage = 0; stage < widths.size(); ++stage) {
    RequireChoice("block_type", config.block_type[stage], {kConvolutional, kAttentive});
    Require(config.block_type[stage] != kAttentive || widths[stage] % kHeadWidth == 0, "width_list",
            "a stage with attention needs a multiple of 32");
    Require(stage == 0 || 4 * widths[stage - 1] % widths[stage] == 0, "width_list",
            "each must divide four times the one before");
  }
  Require(widths.back() % config.latent_channels == 0, "latent_channels",
          "must divide the last of width_list");
}

}  // namespace

AutoencoderConfig AutoencoderConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader(json);
  AutoencoderConfig config;
  reader.Read("latent_channels", config.latent_channels);
  reader.Read("width_list", config.width_list);
  reader.Read("block_type", config.block_type);
  reader.Read("encoder_depth_list", config.encoder_depth_list);
  reader.Read("decoder_depth_list", config.decoder_depth_list);
  reader.Read("temporal_downsample", config.temporal_downsample);
  reader.Carry<double>("scaling_factor", config.carried);
  reader.CarryLatentStatistics(config.latent_channels, config.carried);
  reader.RefuseUnknownKeys();
  CheckLengths(config);
  CheckWidths(config);
  return config;
}

nlohmann::json AutoencoderConfig::ToJson() const {
  nlohmann::json all = {
      {"latent_channels", latent_channels},
      {"width_list", width_list},
      {"block_type", block_type},
      {"encoder_depth_list", encoder_depth_list},
      {"decoder_depth_list", decoder_depth_list},
      {"temporal_downsample", temporal_downsample},
  };
  all.update(carried);
  return all;
}

}  // namespace vtrain::models::dc_ae
