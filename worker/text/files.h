// The files in a tokeniser's folder.
#pragma once

#include <filesystem>
#include <string>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "worker/text/node.h"

namespace vtrain::text {

// Errors start with the file.
absl::StatusOr<std::string> ReadTokenizerFile(const std::filesystem::path& file);
absl::StatusOr<nlohmann::json> ReadJson(const std::filesystem::path& file);
// An absent file gives an empty object.
absl::StatusOr<nlohmann::json> ReadOptionalObject(const std::filesystem::path& file);

// The tokenizer_config.json in `folder`, completed as transformers completes one from before it
// had `added_tokens_decoder`: from special_tokens_map.json and added_tokens.json.
absl::StatusOr<nlohmann::json> ReadSettings(const std::filesystem::path& folder);
// The settings give a token as text, or as an object with flags.
std::string TokenText(const Node& token);

}  // namespace vtrain::text
