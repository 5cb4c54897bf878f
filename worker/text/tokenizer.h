#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::text {

// Gives the ids that Hugging Face's `tokenizers` library gives. Threads may share one.
class Tokenizer {
 public:
  // A tokenizer.json, a T5 tokeniser's spiece.model, or CLIP's or Qwen2's vocab.json with its
  // merges.txt beside it. Where they are beside it too, tokenizer_config.json,
  // special_tokens_map.json and added_tokens.json count. Errors start with the file. `markers`
  // become special tokens; those that the file lacks get the next ids.
  static absl::StatusOr<Tokenizer> Read(const std::filesystem::path& file,
                                        std::span<const std::string_view> markers = {});

  // Unpadded. The text is cut so that it fits `max_tokens` together with the start and end tokens.
  // Throws only if a regular expression in the file backtracks without end.
  std::vector<int64_t> Encode(std::string_view text, int64_t max_tokens) const;

  // The whole text and nothing else, for a template to hold: what looks like a special token is
  // spelt out.
  std::vector<int64_t> EncodeAsText(std::string_view text) const;

  // Whether it is a byte-level one, which alone can `Decode`.
  bool decodes() const;
  // Valid UTF-8, without the special tokens.
  std::string Decode(std::span<const int64_t> ids) const;

  std::optional<int64_t> Find(std::string_view token) const;
  // Every id is below this.
  int64_t vocabulary_size() const;
  // If a BPE tokeniser's settings, or else the file, name a token for padding.
  std::optional<int64_t> padding_id() const;

 private:
  struct Stages;

  std::shared_ptr<const Stages> stages_;
};

}  // namespace vtrain::text
