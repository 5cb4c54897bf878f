#include "worker/models/clip/vision.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

namespace vtrain::models::clip {
namespace {

constexpr double kDeviation = 0.02;

}  // namespace

Vision::Vision(const nlohmann::json& config)
    : config_(VisionConfig::FromJson(config)),
      patch_embedding_(AddParameter("embeddings.patch_embedding.weight",
                                    {.shape = {width(), 3, config_.patch_size, config_.patch_size},
                                     .deviation = kDeviation})),
      class_embedding_(AddParameter("embeddings.class_embedding",
                                    {.shape = {width()}, .deviation = kDeviation})),
      position_embedding_(AddParameter(
          "embeddings.position_embedding.weight",
          {.shape = {1 + config_.patches_per_side() * config_.patches_per_side(), width()},
           .deviation = kDeviation})),
      first_norm_(Add<LayerNorm>("pre_layrnorm", config_.layer)) {  // Sic.
  for (int64_t i = 0; i < config_.num_hidden_layers; ++i) {
    layers_.push_back(&Add<Layer>(nn::Indexed("encoder.layers", i), config_.layer));
  }
}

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
  TORCH_CHECK(skipped_layers >= 0 && skipped_layers <= std::ssize(layers_),
              "num_hidden_layers: cannot skip ", skipped_layers, " of ", layers_.size());
  at::Tensor x = first_norm_(Embed(pixels));
  for (int64_t i = 0; i < std::ssize(layers_) - skipped_layers; ++i) x = (*layers_[i])(x);
  return x;
}

std::map<std::string, at::Tensor> Vision::Import(
    std::map<std::string, at::Tensor> published) const {
  constexpr std::string_view kPrefix = "vision_model.";
  constexpr std::array kUnused{"embeddings.position_ids", "post_layernorm.",
                               "visual_projection.",      "text_model.",
                               "text_projection.",        "logit_scale"};
  std::map<std::string, at::Tensor> own;
  while (!published.empty()) {
    auto entry = published.extract(published.begin());
    std::string& name = entry.key();
    if (name.starts_with(kPrefix)) name.erase(0, kPrefix.size());
    if (std::ranges::none_of(kUnused, [&](const char* start) { return name.starts_with(start); })) {
      own.insert(std::move(entry));
    }
  }
  return own;
}

}  // namespace vtrain::models::clip
