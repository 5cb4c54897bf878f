// A sample as the model reads it: ChatML turns, with pictures among the text.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/text/tokenizer.h"

namespace vtrain::recipes::unified {

// The tokens of a picture or a video, in this order.
struct Grid {
  int64_t frames = 0, rows = 0, columns = 0;

  int64_t size() const { return frames * rows * columns; }
  bool operator==(const Grid&) const = default;
};

// One span of attention.
struct Piece {
  enum class Kind : uint8_t { kText, kVision, kSource, kTarget };

  Kind kind = Kind::kText;
  std::vector<int64_t> ids;  // A picture's are the two markers around its grid.
  Grid grid;
  int64_t labels = 0;  // The last so many ids are to be predicted.

  int64_t length() const { return std::ssize(ids) + grid.size(); }
};

int64_t LengthOf(std::span<const Piece> pieces);

struct Conversation {
  std::string system;
  // The user's turn: a picture as the vision tower sees it, as a latent, and then the text.
  std::optional<Grid> vision, source;
  std::string text;
  // The assistant's. With neither, the conversation ends where an answer would begin.
  std::optional<Grid> target;
  std::optional<std::string> answer;
};

// Threads may share one.
class ChatTemplate {
 public:
  // Errors start with the file.
  static absl::StatusOr<ChatTemplate> Read(const std::filesystem::path& tokenizer_file);

  // No text, whatever it holds, becomes a marker. A target is the last piece, since nothing after
  // it could bear on its loss.
  std::vector<Piece> Lay(const Conversation& conversation) const;

  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  int64_t turn_end() const { return turn_end_; }

 private:
  explicit ChatTemplate(text::Tokenizer tokenizer);

  text::Tokenizer tokenizer_;
  int64_t turn_start_, turn_end_, picture_start_, picture_end_;
};

}  // namespace vtrain::recipes::unified
