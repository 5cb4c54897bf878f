#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::text {

// Gives the ids that Hugging Face's `tokenizers` library gives. Threads may share one.
class Tokenizer {
 public:
  // A tokenizer.json, or a T5 tokeniser's spiece.model. Errors start with the file.
  static absl::StatusOr<Tokenizer> Read(const std::filesystem::path& file);

  // Unpadded. The text is cut so that it fits `max_tokens` together with the end token. Throws only
  // if a regular expression in the file backtracks without end.
  std::vector<int64_t> Encode(std::string_view text, int64_t max_tokens) const;

  // Every id is below this.
  int64_t vocabulary_size() const;

 private:
  struct Stages;

  std::shared_ptr<const Stages> stages_;
};

}  // namespace vtrain::text
