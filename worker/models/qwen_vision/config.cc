#include "worker/models/qwen_vision/config.h"

#include <cmath>

#include "worker/models/config_reader.h"

namespace vtrain::models::qwen_vision {
namespace {

using nlohmann::json;

constexpr const char* kFullBlocks = "fullatt_block_indexes";

template <typename Self, typename Visit>
void ForEachSize(Self& config, const Visit& visit) {
  visit("depth", config.depth);
  visit("hidden_size", config.hidden_size);
  visit("intermediate_size", config.intermediate_size);
  visit("num_heads", config.num_heads);
  visit("out_hidden_size", config.out_hidden_size);
  visit("patch_size", config.patch_size);
  visit("temporal_patch_size", config.temporal_patch_size);
  visit("spatial_merge_size", config.spatial_merge_size);
  visit("window_size", config.window_size);
}

}  // namespace

json OwnKeys(const json& published) {
  RequireChoice("model_type", published.value("model_type", json(kModelType)),
                {"qwen2_5_vl", kModelType});
  const json tower = published.value("vision_config", published);
  Require(tower.is_object() && tower.contains("depth"), "depth",
          "is missing, so this is no vision tower's config");
  RequireChoice("hidden_act", tower.value("hidden_act", json("silu")), json::array({"silu"}));
  json own = json::object();
  const json defaults = Config().ToJson();
  for (const auto& item : defaults.items()) {
    if (tower.contains(item.key())) own[item.key()] = tower[item.key()];
  }
  return own;
}

Config Config::FromJson(const json& json) {
  Config config;
  ConfigReader reader(json.contains("model_type") ? OwnKeys(json) : json);
  ForEachSize(config, [&](const char* key, int64_t& value) { reader.Read(key, value); });
  // As numbers of any kind, since they count from 0.
  std::vector<double> full(config.fullatt_block_indexes.begin(),
                           config.fullatt_block_indexes.end());
  reader.Read(kFullBlocks, full);
  reader.RefuseUnknownKeys();
  config.fullatt_block_indexes.clear();
  for (const double block : full) {
    Require(block >= 0 && block < 1e6 && block == std::floor(block), kFullBlocks,
            "expected the numbers of blocks");
    config.fullatt_block_indexes.push_back(static_cast<int64_t>(block));
  }
  Require(config.hidden_size % (4 * config.num_heads) == 0, "hidden_size",
          "must be a multiple of 4 times num_heads");
  Require(config.window_size >= config.grid(), "window_size",
          "must be at least patch_size times spatial_merge_size");
  return config;
}

json Config::ToJson() const {
  json config{{kFullBlocks, fullatt_block_indexes}};
  ForEachSize(*this, [&](const char* key, int64_t value) { config[key] = value; });
  return config;
}

json Config::ToPublished() const {
  json config = ToJson();
  config.update({{"model_type", "qwen2_5_vl"}, {"hidden_act", "silu"}, {"in_channels", 3}});
  return config;
}

}  // namespace vtrain::models::qwen_vision
