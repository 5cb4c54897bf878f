#pragma once

#include <filesystem>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

namespace vtrain::text {

// The tokenizer.json that transformers' CLIPTokenizer makes of a vocab.json, the merges.txt beside
// it and the folder's settings. Errors start with the file.
absl::StatusOr<nlohmann::json> FromClipFiles(const std::filesystem::path& vocabulary_file);

}  // namespace vtrain::text
