#include "worker/models/unet/sd_config.h"

#include <algorithm>
#include <string>

#include "worker/models/config_reader.h"

namespace vtrain::models::unet {
namespace {

using nlohmann::json;

constexpr int64_t kMostLevels = 8, kMostLayers = 64;

// diffusers' options for other models, with the values that they have in this one.
constexpr const char* kFixedInBoth = R"({
  "act_fn": "silu", "addition_embed_type": null, "addition_embed_type_num_heads": 64,
  "addition_time_embed_dim": null, "class_embed_type": null, "downsample_padding": 1,
  "encoder_hid_dim": null, "encoder_hid_dim_type": null, "flip_sin_to_cos": true, "freq_shift": 0,
  "mid_block_scale_factor": 1, "num_class_embeds": null, "only_cross_attention": false,
  "projection_class_embeddings_input_dim": null, "resnet_time_scale_shift": "default",
  "transformer_layers_per_block": 1, "upcast_attention": false, "use_linear_projection": false})";
constexpr const char* kFixedInUnet = R"({
  "attention_type": "default", "center_input_sample": false, "class_embeddings_concat": false,
  "conv_in_kernel": 3, "conv_out_kernel": 3, "cross_attention_norm": null, "dropout": 0,
  "dual_cross_attention": false, "mid_block_only_cross_attention": false,
  "resnet_out_scale_factor": 1, "resnet_skip_time_act": false,
  "reverse_transformer_layers_per_block": null, "time_cond_proj_dim": null,
  "time_embedding_act_fn": null, "time_embedding_dim": null, "time_embedding_type": "positional",
  "timestep_post_act": null})";
constexpr const char* kFixedInControlNet = R"({
  "controlnet_conditioning_channel_order": "rgb", "global_pool_conditions": false})";

void ReadFixed(ConfigReader& reader, const char* options) {
  const json fixed = json::parse(options);
  for (const auto& item : fixed.items()) reader.ReadDerived(item.key(), item.value());
}

ConfigReader ReaderOf(json config) {
  Require(config.is_object() || config.is_null(), "config", "expected keys and their values");
  // To diffusers, null here means that the part is left out.
  for (const char* key : {"mid_block_type", "norm_num_groups"}) {
    Require(!config.contains(key) || !config[key].is_null(), key, "must not be null");
  }
  // Converters write these once for each level.
  for (const char* key : {"attention_head_dim", "cross_attention_dim", "layers_per_block",
                          "only_cross_attention", "transformer_layers_per_block"}) {
    if (!config.contains(key) || !config[key].is_array() || config[key].empty()) continue;
    const json each = config[key];
    Require(std::count(each.begin(), each.end(), each.front()) == std::ssize(each), key,
            "must be the same at every level, not " + each.dump());
    config[key] = each.front();
  }
  return ConfigReader(config);
}

const char* Dimensions(bool temporal) { return temporal ? "3D" : "2D"; }

std::string BlockType(const char* path, bool attends, bool temporal) {
  return std::string(attends ? "CrossAttn" : "") + path + "Block" + Dimensions(temporal);
}

std::string MiddleType(bool temporal) {
  return std::string("UNetMidBlock") + Dimensions(temporal) + "CrossAttn";
}

std::vector<std::string> BlockTypes(const char* path, const std::vector<bool>& attends,
                                    bool temporal) {
  std::vector<std::string> types;
  types.reserve(attends.size());
  for (const bool level : attends) types.push_back(BlockType(path, level, temporal));
  return types;
}

void ReadBlockTypes(ConfigReader& reader, const char* key, const char* path,
                    const TrunkConfig& trunk, std::vector<bool>& attends) {
  std::vector<std::string> types = BlockTypes(path, attends, trunk.temporal);
  reader.Read(key, types);
  Require(types.size() == trunk.block_out_channels.size(), key,
          "needs one entry for each of block_out_channels");
  const std::vector<std::string> choices = BlockTypes(path, {true, false}, trunk.temporal);
  attends.clear();
  for (const std::string& type : types) {
    RequireChoice(key, type, choices);
    attends.push_back(type == choices.front());
  }
}

TrunkConfig ReadTrunk(ConfigReader& reader) {
  TrunkConfig trunk;
  ReadFixed(reader, kFixedInBoth);
  reader.Read("in_channels", trunk.in_channels);
  reader.Read("block_out_channels", trunk.block_out_channels);
  const std::vector<int64_t>& widths = trunk.block_out_channels;
  Require(!widths.empty() && std::ssize(widths) <= kMostLevels, "block_out_channels",
          "needs 1 to 8 entries");
  std::vector<std::string> types;
  reader.Read("down_block_types", types);
  trunk.temporal = !types.empty() && types.front().ends_with(Dimensions(true));
  ReadBlockTypes(reader, "down_block_types", "Down", trunk, trunk.down_attends);
  reader.ReadDerived("mid_block_type", MiddleType(trunk.temporal));
  reader.Read("layers_per_block", trunk.layers_per_block);
  Require(trunk.layers_per_block <= kMostLayers, "layers_per_block", "must be at most 64");
  reader.Read("attention_head_dim", trunk.heads);
  reader.ReadDerived("num_attention_heads", trunk.heads);
  reader.Read("cross_attention_dim", trunk.cross_attention_dim);
  reader.Read("norm_num_groups", trunk.norm_num_groups);
  reader.Read("norm_eps", trunk.norm_eps);
  Require(trunk.norm_eps > 0, "norm_eps", "must be above 0");
  Require(widths.front() % 2 == 0, "block_out_channels", "must start with an even number");
  for (const int64_t width : widths) {
    Require(width % trunk.norm_num_groups == 0, "norm_num_groups",
            "must divide each of block_out_channels");
    Require(width % trunk.heads == 0, "attention_head_dim",
            "is the number of heads, and must divide each of block_out_channels");
  }
  return trunk;
}

json TrunkJson(const TrunkConfig& trunk) {
  return {
      {"in_channels", trunk.in_channels},
      {"block_out_channels", trunk.block_out_channels},
      {"down_block_types", BlockTypes("Down", trunk.down_attends, trunk.temporal)},
      {"mid_block_type", MiddleType(trunk.temporal)},
      {"layers_per_block", trunk.layers_per_block},
      {"attention_head_dim", trunk.heads},
      {"cross_attention_dim", trunk.cross_attention_dim},
      {"norm_num_groups", trunk.norm_num_groups},
      {"norm_eps", trunk.norm_eps},
  };
}

}  // namespace

SdUnetConfig SdUnetConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader = ReaderOf(json);
  SdUnetConfig config;
  config.trunk = ReadTrunk(reader);
  ReadFixed(reader, kFixedInUnet);
  reader.Read("out_channels", config.out_channels);
  ReadBlockTypes(reader, "up_block_types", "Up", config.trunk, config.up_attends);
  reader.Read("sample_size", config.sample_size);
  reader.RefuseUnknownKeys();
  return config;
}

json SdUnetConfig::ToJson() const {
  json config = TrunkJson(trunk);
  config["out_channels"] = out_channels;
  config["up_block_types"] = BlockTypes("Up", up_attends, trunk.temporal);
  config["sample_size"] = sample_size;
  return config;
}

ControlNetConfig ControlNetConfig::FromJson(const nlohmann::json& json) {
  constexpr const char* kWidths = "conditioning_embedding_out_channels";
  ConfigReader reader = ReaderOf(json);
  ControlNetConfig config;
  config.trunk = ReadTrunk(reader);
  ReadFixed(reader, kFixedInControlNet);
  reader.Read("use_sd_vae", config.use_sd_vae);
  std::vector<int64_t>& widths = config.conditioning_embedding_out_channels;
  if (config.use_sd_vae) {
    // DisCo leaves them at their defaults.
    reader.ReadDerived("conditioning_channels", config.conditioning_channels);
    reader.ReadDerived(kWidths, widths);
  } else {
    reader.Read("conditioning_channels", config.conditioning_channels);
    reader.Read(kWidths, widths);
    Require(!widths.empty() && std::ssize(widths) <= kMostLevels, kWidths, "needs 1 to 8 entries");
  }
  reader.RefuseUnknownKeys();
  return config;
}

json ControlNetConfig::ToJson() const {
  json config = TrunkJson(trunk);
  if (use_sd_vae) {
    config["use_sd_vae"] = true;
  } else {
    config["conditioning_channels"] = conditioning_channels;
    config["conditioning_embedding_out_channels"] = conditioning_embedding_out_channels;
  }
  return config;
}

}  // namespace vtrain::models::unet
