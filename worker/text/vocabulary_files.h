#pragma once

#include <filesystem>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

namespace vtrain::text {

// The tokenizer.json that transformers makes of CLIP's or Qwen2's vocab.json, the merges.txt beside
// it and the folder's settings. Errors start with the file.
absl::StatusOr<nlohmann::json> FromVocabularyFiles(const std::filesystem::path& vocabulary_file);

}  // namespace vtrain::text
