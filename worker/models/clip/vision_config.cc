#include "worker/models/clip/vision_config.h"

#include <string>
#include <vector>

#include "worker/models/clip/tower.h"
#include "worker/models/foreign_keys.h"

namespace vtrain::models::clip {
namespace {

constexpr char kModelType[] = "clip_vision_model";

}  // namespace

VisionConfig VisionConfig::FromJson(const nlohmann::json& json) {
  VisionConfig config;
  std::vector<std::string> own{"num_channels"};
  const nlohmann::json defaults = config.ToJson();
  for (const auto& item : defaults.items()) own.push_back(item.key());

  ConfigReader reader(WithoutForeignKeys(TowerPart(json, "vision_config", kModelType), own));
  reader.ReadDerived("model_type", kModelType);
  reader.ReadDerived("num_channels", 3);
  reader.Read("num_hidden_layers", config.num_hidden_layers);
  reader.Read("image_size", config.image_size);
  reader.Read("patch_size", config.patch_size);
  ReadLayerLast(reader, config.layer);
  Require(config.image_size % config.patch_size == 0, "patch_size",
          "must divide image_size, " + std::to_string(config.image_size));
  return config;
}

nlohmann::json VisionConfig::ToJson() const {
  return WithLayer({{"model_type", kModelType},
                    {"num_hidden_layers", num_hidden_layers},
                    {"image_size", image_size},
                    {"patch_size", patch_size}},
                   layer);
}

}  // namespace vtrain::models::clip
