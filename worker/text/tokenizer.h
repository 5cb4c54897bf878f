#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::text {

// Gives the ids that Hugging Face's `tokenizers` library gives. Threads may share one.
class Tokenizer {
 public:
  // A tokenizer.json, a T5 tokeniser's spiece.model, or CLIP's vocab.json with its merges.txt
  // beside it. Where they are beside it too, tokenizer_config.json, special_tokens_map.json and
  // added_tokens.json count. Errors start with the file.
  static absl::StatusOr<Tokenizer> Read(const std::filesystem::path& file);

  // Unpadded. The text is cut so that it fits `max_tokens` together with the start and end tokens.
  // Throws only if a regular expression in the file backtracks without end.
  std::vector<int64_t> Encode(std::string_view text, int64_t max_tokens) const;

  // Every id is below this.
  int64_t vocabulary_size() const;
  // If a BPE tokeniser's settings, or else the file, name a token for padding.
  std::optional<int64_t> padding_id() const;

 private:
  struct Stages;

  std::shared_ptr<const Stages> stages_;
};

}  // namespace vtrain::text
