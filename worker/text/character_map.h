#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::text {

// SentencePiece's compiled normalisation rules, applied as the `tokenizers` library applies them:
// to one grapheme at a time.
class CharacterMap {
 public:
  static absl::StatusOr<CharacterMap> Parse(std::string_view bytes);

  std::string Apply(std::string_view text) const;

 private:
  // The replacement for the shortest start of `key` that has one.
  std::optional<std::string_view> Find(std::string_view key) const;
  void AppendGrapheme(std::string_view grapheme, std::string& result) const;

  std::vector<uint32_t> trie_;  // A double array, whose leaves are offsets into the following.
  std::string replacements_;    // Each ends with a zero byte.
};

}  // namespace vtrain::text
