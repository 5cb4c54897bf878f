#pragma once

#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/encoders.pb.h"
#include "worker/engine/inputs.h"
#include "worker/models/t5/encoder.h"
#include "worker/text/tokenizer.h"

namespace vtrain::recipes {

absl::StatusOr<std::filesystem::path> FindTokenizer(const std::string& folder,
                                                    const engine::Cancelled& cancelled);

// Refuses one with more tokens than a model with this `vocabulary` knows.
absl::StatusOr<text::Tokenizer> ReadTokenizerFor(const std::filesystem::path& file,
                                                 int64_t vocabulary);

// From a caption to its embedding, [tokens, width], as Wan's pipelines compute it.
class TextEncoder {
 public:
  // Fills in the spec's `text` and `tokenizer`. `key` is where the job has the spec.
  static absl::StatusOr<std::unique_ptr<TextEncoder>> Create(v1::Encoders& spec,
                                                             const v1::Encoders* resumed,
                                                             const std::string& key,
                                                             at::ScalarType type);
  TextEncoder(v1::Encoders spec, std::string key, at::ScalarType type,
              const nlohmann::json& config);

  int64_t width() const { return model_.width(); }
  engine::Encoder Encoder(const std::string& field);
  // Unless that needs a download.
  absl::Status CheckTokenizer();

 private:
  absl::StatusOr<std::filesystem::path> TokenizerFile(const engine::Cancelled& cancelled) const;
  absl::Status ReadTokenizer(const engine::Cancelled& cancelled);

  v1::Encoders spec_;
  std::string key_;
  at::ScalarType type_;
  models::t5::Encoder model_;
  std::optional<text::Tokenizer> tokenizer_;
};

}  // namespace vtrain::recipes
