#pragma once

#include <optional>
#include <string>

#include "worker/engine/inputs.h"
#include "worker/models/clip/text.h"
#include "worker/text/tokenizer.h"

namespace vtrain::recipes::show_how_to {

// From each frame's prompt to CLIP's states before its last layer, as OpenCLIP computes them.
class StepEncoder {
 public:
  // Throws std::invalid_argument, starting with the config's key.
  StepEncoder(v1::Encoders spec, at::ScalarType type, const nlohmann::json& config);

  const models::clip::Text& model() const { return model_; }
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled);
  // Unless that needs a download.
  absl::Status CheckWeights();
  // [frames, tokens, width]
  engine::Encoder Encoder(const std::string& field);

 private:
  absl::StatusOr<std::filesystem::path> TokenizerFile(const engine::Cancelled& cancelled) const;
  absl::Status ReadTokenizer();
  absl::StatusOr<at::Tensor> Encode(const engine::EncoderInput& input);

  v1::Encoders spec_;
  at::ScalarType type_;
  models::clip::Text model_;
  std::optional<text::Tokenizer> tokenizer_;
};

}  // namespace vtrain::recipes::show_how_to
