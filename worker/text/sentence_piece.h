#pragma once

#include <cstdint>
#include <string_view>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

namespace vtrain::text {

// The tokenizer.json of a T5 tokeniser whose spiece.model is `bytes`. `extra_ids` is the number of
// sentinel tokens, which follow the model's own pieces.
absl::StatusOr<nlohmann::json> FromSentencePiece(std::string_view bytes, int64_t extra_ids);

}  // namespace vtrain::text
