#include "worker/models/clip/vision.h"

#include <utility>

#include "worker/models/clip/tower.h"

namespace vtrain::models::clip {

Vision::Vision(const nlohmann::json& config)
    : config_(VisionConfig::FromJson(config)),
      patch_embedding_(AddParameter("embeddings.patch_embedding.weight",
                                    {.shape = {width(), 3, config_.patch_size, config_.patch_size},
                                     .deviation = kEmbeddingDeviation})),
      class_embedding_(AddParameter("embeddings.class_embedding",
                                    {.shape = {width()}, .deviation = kEmbeddingDeviation})),
      position_embedding_(AddParameter(
          "embeddings.position_embedding.weight",
          {.shape = {1 + config_.patches_per_side() * config_.patches_per_side(), width()},
           .deviation = kEmbeddingDeviation})),
      first_norm_(Add<LayerNorm>("pre_layrnorm", config_.layer)),  // Sic.
      layers_(Add<Layers>("encoder", config_.layer, config_.num_hidden_layers)) {}

at::Tensor Vision::Embed(const at::Tensor& pixels) const {
  const int64_t batch = pixels.size(0), side = config_.patches_per_side();
  const at::Tensor& weight = patch_embedding_.value;
  const at::Tensor patches =
      pixels.to(weight.scalar_type())
          .reshape({batch, side, config_.patch_size, side, config_.patch_size, 3})
          .permute({0, 1, 3, 5, 2, 4})
          .reshape({batch, side * side, -1});
  const at::Tensor class_token = class_embedding_.value.expand({batch, 1, width()});
  return at::cat({class_token, at::linear(patches, weight.flatten(1))}, 1) +
         position_embedding_.value;
}

at::Tensor Vision::HiddenStates(const at::Tensor& pixels, int64_t skipped_layers) const {
  TORCH_CHECK(pixels.dim() == 4 && pixels.sizes().slice(1).equals({image_size(), image_size(), 3}),
              "image_size: the image encoder takes RGB images of ", image_size(), "x", image_size(),
              ", not of shape ", pixels.sizes());
  return layers_(first_norm_(Embed(pixels)), skipped_layers);
}

std::map<std::string, at::Tensor> Vision::Import(
    std::map<std::string, at::Tensor> published) const {
  return TowerTensors(std::move(published), "vision_model.",
                      {"embeddings.position_ids", "post_layernorm.", "visual_projection.",
                       "text_model.", "text_projection.", "logit_scale"});
}

}  // namespace vtrain::models::clip
