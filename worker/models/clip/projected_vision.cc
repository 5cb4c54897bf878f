#include "worker/models/clip/projected_vision.h"

#include <utility>

#include "worker/models/clip/tower.h"

namespace vtrain::models::clip {
namespace {

constexpr char kWidthKey[] = "projection_dim";

// A whole CLIPModel follows its outer key too, whatever its `vision_config` says.
int64_t ProjectedWidth(const nlohmann::json& config) {
  int64_t width = 512;
  ConfigReader(config).Read(kWidthKey, width);
  return width;
}

nlohmann::json WithoutProjection(nlohmann::json config) {
  if (config.is_object()) config.erase(kWidthKey);
  return config;
}

}  // namespace

ProjectedVision::ProjectedVision(const nlohmann::json& config)
    : projected_width_(ProjectedWidth(config)),
      tower_(Add<Vision>("vision_model", WithoutProjection(config))),
      last_norm_(Add<LayerNorm>("vision_model.post_layernorm",
                                VisionConfig::FromJson(tower_.Config()).layer)),
      projection_(
          Add<nn::Linear>("visual_projection", width(), projected_width_, nn::Bias::kNone)) {}

at::Tensor ProjectedVision::Tokens(const at::Tensor& pixels) const {
  return last_norm_(tower_.HiddenStates(pixels, /*skipped_layers=*/0));
}

at::Tensor ProjectedVision::Embedding(const at::Tensor& pixels) const {
  return Project(Tokens(pixels).select(1, 0));
}

nlohmann::json ProjectedVision::Config() const {
  nlohmann::json config = tower_.Config();
  config[kWidthKey] = projected_width_;
  return config;
}

std::map<std::string, at::Tensor> ProjectedVision::Import(
    std::map<std::string, at::Tensor> published) const {
  return TowerTensors(
      std::move(published), /*prefix=*/"",
      {"vision_model.embeddings.position_ids", "text_model.", "text_projection.", "logit_scale"});
}

}  // namespace vtrain::models::clip
