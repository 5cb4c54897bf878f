#include "worker/models/clip/vision_config.h"

#include <string>
#include <vector>

#include "worker/models/config_reader.h"
#include "worker/models/foreign_keys.h"

namespace vtrain::models::clip {
namespace {

constexpr char kModelType[] = "clip_vision_model";

nlohmann::json VisionPart(const nlohmann::json& json) {
  if (!json.contains("vision_config")) return json;
  RequireChoice("model_type", json.value("model_type", nlohmann::json("clip")), {"clip"});
  nlohmann::json part = json["vision_config"];
  Require(part.is_object(), "vision_config", "expected keys and their values");
  part["model_type"] = kModelType;
  return part;
}

}  // namespace

VisionConfig VisionConfig::FromJson(const nlohmann::json& json) {
  VisionConfig config;
  LayerConfig& layer = config.layer;
  std::vector<std::string> own{"num_channels"};
  const nlohmann::json defaults = config.ToJson();
  for (const auto& item : defaults.items()) own.push_back(item.key());

  ConfigReader reader(WithoutForeignKeys(VisionPart(json), own));
  reader.ReadDerived("model_type", kModelType);
  reader.ReadDerived("num_channels", 3);
  reader.Read("hidden_size", layer.hidden_size);
  reader.Read("intermediate_size", layer.intermediate_size);
  reader.Read("num_attention_heads", layer.num_attention_heads);
  reader.Read("hidden_act", layer.hidden_act);
  reader.Read("layer_norm_eps", layer.layer_norm_eps);
  reader.Read("num_hidden_layers", config.num_hidden_layers);
  reader.Read("image_size", config.image_size);
  reader.Read("patch_size", config.patch_size);
  reader.RefuseUnknownKeys();

  Require(layer.hidden_size % layer.num_attention_heads == 0, "num_attention_heads",
          "must divide hidden_size, " + std::to_string(layer.hidden_size));
  Require(layer.layer_norm_eps > 0, "layer_norm_eps", "must be above 0");
  Require(config.image_size % config.patch_size == 0, "patch_size",
          "must divide image_size, " + std::to_string(config.image_size));
  return config;
}

nlohmann::json VisionConfig::ToJson() const {
  return {{"model_type", kModelType},
          {"hidden_size", layer.hidden_size},
          {"intermediate_size", layer.intermediate_size},
          {"num_attention_heads", layer.num_attention_heads},
          {"hidden_act", layer.hidden_act},
          {"layer_norm_eps", layer.layer_norm_eps},
          {"num_hidden_layers", num_hidden_layers},
          {"image_size", image_size},
          {"patch_size", patch_size}};
}

}  // namespace vtrain::models::clip
