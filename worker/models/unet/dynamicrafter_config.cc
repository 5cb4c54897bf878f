#include "worker/models/unet/dynamicrafter_config.h"

#include <array>
#include <utility>

#include "worker/models/config_reader.h"

namespace vtrain::models::unet {
namespace {

constexpr int64_t kGroups = 32, kMostLevels = 8, kMostLayers = 64, kWidest = 1 << 20;

// The published class's other options, as ShowHowTo sets them.
nlohmann::json FixedOptions() {
  return nlohmann::json::parse(R"({
    "addition_attention": true, "conv_resample": true, "dims": 2, "fs_condition": true,
    "image_cross_attention": true, "image_cross_attention_scale_learnable": true, "num_heads": -1,
    "resblock_updown": false, "temporal_attention": true, "temporal_conv": true,
    "temporal_selfatt_only": true, "tempspatial_aware": false, "transformer_depth": 1,
    "use_causal_attention": false, "use_checkpoint": false, "use_fp16": false, "use_linear": true,
    "use_relative_position": false, "use_scale_shift_norm": false})");
}

template <typename Config>
using Size = std::pair<const char*, int64_t Config::*>;

constexpr auto kUnetSizes = std::to_array<Size<DynamiCrafterConfig>>({
    {"in_channels", &DynamiCrafterConfig::in_channels},
    {"out_channels", &DynamiCrafterConfig::out_channels},
    {"model_channels", &DynamiCrafterConfig::model_channels},
    {"num_res_blocks", &DynamiCrafterConfig::num_res_blocks},
    {"num_head_channels", &DynamiCrafterConfig::num_head_channels},
    {"context_dim", &DynamiCrafterConfig::context_dim},
    {"default_fs", &DynamiCrafterConfig::default_fs},
    {"temporal_length", &DynamiCrafterConfig::temporal_length},
});
constexpr auto kResamplerSizes = std::to_array<Size<ResamplerConfig>>({
    {"dim", &ResamplerConfig::dim},
    {"depth", &ResamplerConfig::depth},
    {"dim_head", &ResamplerConfig::dim_head},
    {"heads", &ResamplerConfig::heads},
    {"num_queries", &ResamplerConfig::num_queries},
    {"video_length", &ResamplerConfig::video_length},
    {"embedding_dim", &ResamplerConfig::embedding_dim},
    {"output_dim", &ResamplerConfig::output_dim},
    {"ff_mult", &ResamplerConfig::ff_mult},
});

ConfigReader ReaderOf(const nlohmann::json& json) {
  Require(json.is_object() || json.is_null(), "config", "expected keys and their values");
  return ConfigReader(json);
}

void Check(const DynamiCrafterConfig& config) {
  const std::vector<int64_t>& factors = config.channel_mult;
  Require(!factors.empty() && std::ssize(factors) <= kMostLevels && factors.front() == 1,
          "channel_mult", "needs 1 to 8 entries, of which the first is 1");
  Require(config.model_channels % kGroups == 0, "model_channels", "must be a multiple of 32");
  Require(config.model_channels * std::ranges::max(factors) <= kWidest, "channel_mult",
          "times model_channels must be at most 1048576");
  Require(config.model_channels % config.num_head_channels == 0, "num_head_channels",
          "must divide model_channels");
  Require(config.num_res_blocks <= kMostLayers, "num_res_blocks", "must be at most 64");
  Require(config.dropout >= 0 && config.dropout < 1, "dropout", "must be in [0, 1)");
  nlohmann::json scales;
  for (size_t level = 0; level < factors.size(); ++level) scales.push_back(1 << level);
  for (const int64_t scale : config.attention_resolutions) {
    RequireChoice("attention_resolutions", scale, scales);
  }
}

}  // namespace

DynamiCrafterConfig DynamiCrafterConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader = ReaderOf(json);
  DynamiCrafterConfig config;
  const nlohmann::json fixed = FixedOptions();
  for (const auto& item : fixed.items()) reader.ReadDerived(item.key(), item.value());
  for (const auto& [key, size] : kUnetSizes) reader.Read(key, config.*size);
  reader.Read("channel_mult", config.channel_mult);
  reader.Read("attention_resolutions", config.attention_resolutions);
  reader.Read("dropout", config.dropout);
  reader.RefuseUnknownKeys();
  Check(config);
  return config;
}

nlohmann::json DynamiCrafterConfig::ToJson() const {
  nlohmann::json json = FixedOptions();
  for (const auto& [key, size] : kUnetSizes) json[key] = this->*size;
  json["channel_mult"] = channel_mult;
  json["attention_resolutions"] = attention_resolutions;
  json["dropout"] = dropout;
  return json;
}

ResamplerConfig ResamplerConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader = ReaderOf(json);
  ResamplerConfig config;
  // To the published class, null means one set of queries for all frames.
  if (json.contains("video_length")) config.video_length = 1;
  for (const auto& [key, size] : kResamplerSizes) reader.Read(key, config.*size);
  reader.RefuseUnknownKeys();
  Require(config.depth <= kMostLayers, "depth", "must be at most 64");
  Require(config.heads * config.dim_head <= kWidest, "heads",
          "times dim_head must be at most 1048576");
  return config;
}

nlohmann::json ResamplerConfig::ToJson() const {
  nlohmann::json json;
  for (const auto& [key, size] : kResamplerSizes) json[key] = this->*size;
  return json;
}

}  // namespace vtrain::models::unet
