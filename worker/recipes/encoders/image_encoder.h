#pragma once

#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/encoders.pb.h"
#include "worker/engine/inputs.h"
#include "worker/models/clip/preprocessor.h"
#include "worker/models/clip/vision.h"

namespace vtrain::recipes {

// The config of a `clip_vision` model; sets the spec's architecture. See ResolveConfig.
absl::StatusOr<nlohmann::json> ResolveVisionConfig(v1::Model& spec, const v1::Model* resumed,
                                                   const std::string& key,
                                                   const std::string& stand_in = "");

// From a clip's first frame to the states of CLIP's last layer but one, [tokens, width].
class ImageEncoder {
 public:
  // Fills in the spec, which the job has under `key`.
  static absl::StatusOr<std::unique_ptr<ImageEncoder>> Create(v1::Model& spec,
                                                              const v1::Model* resumed,
                                                              const std::string& key,
                                                              at::ScalarType type);
  ImageEncoder(v1::Model spec, std::string key, at::ScalarType type, const nlohmann::json& config);

  int64_t width() const { return model_.width(); }
  engine::Encoder Encoder(const std::string& field);
  // Unless that needs a download.
  absl::Status CheckPreprocessor();

 private:
  absl::StatusOr<std::filesystem::path> PreprocessorFile(const engine::Cancelled& cancelled) const;
  absl::Status ReadPreprocessor();

  v1::Model spec_;
  std::string key_;
  at::ScalarType type_;
  models::clip::Vision model_;
  std::optional<models::clip::Preprocessor> preprocessor_;
};

}  // namespace vtrain::recipes
