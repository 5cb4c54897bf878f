#include "worker/models/hunyuan/config.h"

#include <bit>
#include <string>

#include "worker/models/config_reader.h"

namespace vtrain::models::hunyuan {
namespace {

constexpr const char* kDownBlock = "HunyuanVideoDownBlock3D";
constexpr const char* kUpBlock = "HunyuanVideoUpBlock3D";

void ReadBlockTypes(ConfigReader& reader, const std::string& key, size_t levels,
                    const nlohmann::json& spellings) {
  std::vector<std::string> types(levels, spellings.front());
  reader.Read(key, types);
  Require(types.size() == levels, key, "needs as many entries as block_out_channels");
  for (const std::string& type : types) RequireChoice(key, type, spellings);
}

void CheckShape(const VaeConfig& config) {
  const size_t levels = config.block_out_channels.size();
  Require(levels >= 3 && levels <= 12, "block_out_channels", "needs 3 to 12 entries");
  for (const int64_t width : config.block_out_channels) {
    Require(
        width % config.norm_num_groups == 0, "block_out_channels",
        "must be multiples of norm_num_groups, which is " + std::to_string(config.norm_num_groups));
  }
  const uint64_t ratio = config.spatial_compression_ratio;
  const uint64_t largest = uint64_t{1} << (levels - 1);
  Require(std::has_single_bit(ratio) && ratio <= largest, "spatial_compression_ratio",
          "must be a power of two, and at most " + std::to_string(largest) +
              " for this many block_out_channels");
}

}  // namespace

VaeConfig VaeConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader(json);
  VaeConfig config;
  reader.Read("latent_channels", config.latent_channels);
  reader.Read("block_out_channels", config.block_out_channels);
  reader.Read("layers_per_block", config.layers_per_block);
  reader.Read("norm_num_groups", config.norm_num_groups);
  reader.Read("spatial_compression_ratio", config.spatial_compression_ratio);
  reader.Read("mid_block_add_attention", config.mid_block_add_attention);
  const size_t levels = config.block_out_channels.size();
  ReadBlockTypes(reader, "down_block_types", levels, {kDownBlock, "DownEncoderBlockCausal3D"});
  ReadBlockTypes(reader, "up_block_types", levels, {kUpBlock, "UpDecoderBlockCausal3D"});
  reader.ReadDerived("in_channels", 3);
  reader.ReadDerived("out_channels", 3);
  reader.ReadDerived("act_fn", "silu");
  // diffusers' decoder has no other ratio.
  reader.ReadDerived("temporal_compression_ratio", kTimeCompression);
  reader.ReadDerived("time_compression_ratio", kTimeCompression);
  reader.ReadDerived("mid_block_causal_attn", true);
  reader.Carry<double>("scaling_factor", config.carried);
  reader.Carry<int64_t>("sample_size", config.carried);
  reader.Carry<int64_t>("sample_tsize", config.carried);
  reader.CarryLatentStatistics(config.latent_channels, config.carried);
  reader.RefuseUnknownKeys();
  CheckShape(config);
  return config;
}

nlohmann::json VaeConfig::ToJson() const {
  nlohmann::json all = {
      {"in_channels", 3},
      {"out_channels", 3},
      {"latent_channels", latent_channels},
      {"down_block_types", std::vector<std::string>(block_out_channels.size(), kDownBlock)},
      {"up_block_types", std::vector<std::string>(block_out_channels.size(), kUpBlock)},
      {"block_out_channels", block_out_channels},
      {"layers_per_block", layers_per_block},
      {"act_fn", "silu"},
      {"norm_num_groups", norm_num_groups},
      {"spatial_compression_ratio", spatial_compression_ratio},
      {"temporal_compression_ratio", kTimeCompression},
      {"mid_block_add_attention", mid_block_add_attention},
  };
  all.update(carried);
  return all;
}

}  // namespace vtrain::models::hunyuan
