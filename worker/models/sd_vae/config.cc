#include "worker/models/sd_vae/config.h"

#include <string>

#include "worker/models/config_reader.h"

namespace vtrain::models::sd_vae {
namespace {

// The keys that may only confirm the model.
nlohmann::json Derived(size_t levels) {
  return {{"in_channels", 3},
          {"out_channels", 3},
          {"act_fn", "silu"},
          {"down_block_types", std::vector<std::string>(levels, "DownEncoderBlock2D")},
          {"up_block_types", std::vector<std::string>(levels, "UpDecoderBlock2D")}};
}

}  // namespace

VaeConfig VaeConfig::FromJson(const nlohmann::json& json) {
  VaeConfig config;
  ConfigReader reader(json);
  reader.Read("block_out_channels", config.block_out_channels);
  Require(config.levels() >= 1 && config.levels() <= 12, "block_out_channels",
          "needs 1 to 12 entries");
  reader.Read("latent_channels", config.latent_channels);
  reader.Read("layers_per_block", config.layers_per_block);
  reader.Read("norm_num_groups", config.norm_num_groups);
  reader.Read("use_quant_conv", config.use_quant_conv);
  reader.Read("use_post_quant_conv", config.use_post_quant_conv);
  reader.Read("mid_block_add_attention", config.mid_block_add_attention);
  const nlohmann::json derived = Derived(config.levels());
  for (const auto& item : derived.items()) reader.ReadDerived(item.key(), item.value());
  reader.Carry<double>("scaling_factor", config.carried);
  reader.Carry<double>("shift_factor", config.carried);
  reader.Carry<bool>("force_upcast", config.carried);
  if (reader.Has("sample_size") && json["sample_size"].is_array()) {
    reader.Carry<std::vector<int64_t>>("sample_size", config.carried);
  } else {
    reader.Carry<int64_t>("sample_size", config.carried);
  }
  reader.CarryLatentStatistics(config.latent_channels, config.carried);
  reader.RefuseUnknownKeys();
  const int64_t groups = config.norm_num_groups;
  Require(std::ranges::all_of(config.block_out_channels,
                              [&](int64_t width) { return width % groups == 0; }),
          "block_out_channels",
          "must be multiples of norm_num_groups, which is " + std::to_string(groups));
  return config;
}

nlohmann::json VaeConfig::ToJson() const {
  nlohmann::json all = {{"latent_channels", latent_channels},
                        {"block_out_channels", block_out_channels},
                        {"layers_per_block", layers_per_block},
                        {"norm_num_groups", norm_num_groups},
                        {"mid_block_add_attention", mid_block_add_attention},
                        {"use_quant_conv", use_quant_conv},
                        {"use_post_quant_conv", use_post_quant_conv}};
  all.update(Derived(levels()));
  all.update(carried);
  return all;
}

}  // namespace vtrain::models::sd_vae
