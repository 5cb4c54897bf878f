#include "worker/models/wan/vae_config.h"

#include <algorithm>
#include <string>

#include "worker/models/config_reader.h"

namespace vtrain::models::wan {
namespace {

constexpr size_t kMaxLevels = 12;

// The shortcuts of Wan 2.2 average or repeat whole runs of channels.
void CheckShortcuts(const VaeConfig& config) {
  const std::vector<int64_t>& mult = config.dim_mult;
  for (size_t level = 0; level < mult.size(); ++level) {
    const bool resamples = level + 1 < mult.size();
    const int64_t folded = resamples ? (config.temperal_downsample[level] ? 8 : 4) : 1;
    const bool down = (level == 0 ? 1 : mult[level - 1]) * folded % mult[level] == 0;
    const bool up =
        !resamples || mult[level + 1] * folded % mult[std::min(level + 2, mult.size() - 1)] == 0;
    Require(down && up, "dim_mult", "these widths do not divide as is_residual's shortcuts need");
  }
}

void CheckShape(const VaeConfig& config) {
  const size_t levels = config.dim_mult.size();
  Require(levels >= 1 && levels <= kMaxLevels, "dim_mult", "needs 1 to 12 entries");
  Require(config.temperal_downsample.size() + 1 == levels, "temperal_downsample",
          "needs " + std::to_string(levels - 1) + " entries, one fewer than dim_mult");
  Require(config.time_compression() <= 4, "temperal_downsample",
          "at most two may be true: diffusers encodes four frames at a time");
  Require(config.dropout >= 0 && config.dropout < 1, "dropout", "must be in [0, 1)");
  Require(std::ssize(config.latents_mean) == config.z_dim, "latents_mean", "needs z_dim entries");
  Require(std::ssize(config.latents_std) == config.z_dim, "latents_std", "needs z_dim entries");
  Require(config.attn_scales.empty(), "attn_scales", "must be empty; diffusers can run no other");
  if (config.is_residual) return CheckShortcuts(config);
  for (size_t level = 1; level < levels; ++level) {
    Require(config.decoder_base_dim * config.dim_mult[level] >= 2, "base_dim",
            "is too small: the decoder halves its widths");
  }
}

}  // namespace

VaeConfig VaeConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader(json);
  VaeConfig config;
  reader.Read("base_dim", config.base_dim);
  config.decoder_base_dim = config.base_dim;
  reader.Read("decoder_base_dim", config.decoder_base_dim);
  reader.Read("z_dim", config.z_dim);
  reader.Read("dim_mult", config.dim_mult);
  reader.Read("num_res_blocks", config.num_res_blocks);
  reader.Read("attn_scales", config.attn_scales);
  reader.Read("temperal_downsample", config.temperal_downsample);
  reader.Read("dropout", config.dropout);
  // diffusers defaults to the statistics of the published weights, which a new model lacks.
  config.latents_mean.assign(config.z_dim, 0);
  config.latents_std.assign(config.z_dim, 1);
  reader.Read("latents_mean", config.latents_mean);
  reader.Read("latents_std", config.latents_std);
  reader.Read("is_residual", config.is_residual);
  reader.Read("patch_size", config.patch_size);
  // Published Wan 2.2 configs hold this key, which diffusers has since dropped.
  bool clip_output = false;
  reader.Read("clip_output", clip_output);
  CheckShape(config);
  reader.ReadDerived("in_channels", config.pixel_channels());
  reader.ReadDerived("out_channels", config.pixel_channels());
  reader.ReadDerived("scale_factor_temporal", config.time_compression());
  reader.ReadDerived("scale_factor_spatial", config.space_compression());
  reader.RefuseUnknownKeys();
  return config;
}

nlohmann::json VaeConfig::ToJson() const {
  return {
      {"base_dim", base_dim},
      {"decoder_base_dim", decoder_base_dim},
      {"z_dim", z_dim},
      {"dim_mult", dim_mult},
      {"num_res_blocks", num_res_blocks},
      {"attn_scales", attn_scales},
      {"temperal_downsample", temperal_downsample},
      {"dropout", dropout},
      {"latents_mean", latents_mean},
      {"latents_std", latents_std},
      {"is_residual", is_residual},
      {"patch_size", patch_size == 1 ? nlohmann::json() : nlohmann::json(patch_size)},
      {"in_channels", pixel_channels()},
      {"out_channels", pixel_channels()},
      {"scale_factor_temporal", time_compression()},
      {"scale_factor_spatial", space_compression()},
  };
}

int64_t VaeConfig::time_compression() const {
  return int64_t{1} << std::count(temperal_downsample.begin(), temperal_downsample.end(), true);
}

}  // namespace vtrain::models::wan
