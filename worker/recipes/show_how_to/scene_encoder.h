#pragma once

#include <string>

#include "worker/engine/inputs.h"
#include "worker/models/clip/vision.h"
#include "worker/models/unet/resampler.h"

namespace vtrain::recipes::show_how_to {

// The view that shows where the steps begin. A blank one is grey.
inline constexpr const char* kScene = "scene";

// From that view, through CLIP and the Resampler, to the UNet's image tokens.
class SceneEncoder : private nn::Module {
 public:
  // Throws std::invalid_argument, starting with the key of CLIP's config.
  SceneEncoder(const v1::Diffusion& options, at::ScalarType type, const nlohmann::json& clip,
               const models::unet::ResamplerConfig& resampler);

  const models::clip::Vision& clip() const { return clip_; }
  absl::StatusOr<engine::NamedTensors> ReadClip(const engine::Cancelled& cancelled) const;
  absl::StatusOr<engine::NamedTensors> ReadResampler(const engine::Cancelled& cancelled) const;
  // Unless that needs a download.
  absl::Status CheckWeights() const;
  // [tokens, width]
  engine::Encoder Encoder(const std::string& field);

 private:
  v1::Model clip_spec_, resampler_spec_;
  at::ScalarType type_;
  models::unet::ResamplerConfig resampler_config_;
  models::clip::Vision& clip_;
  models::unet::Resampler& resampler_;
};

}  // namespace vtrain::recipes::show_how_to
