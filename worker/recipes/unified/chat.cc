#include "worker/recipes/unified/chat.h"

#include <array>
#include <string_view>
#include <utility>

#include "common/status.h"

namespace vtrain::recipes::unified {
namespace {

// In the order in which Lance adds those that a tokeniser lacks.
constexpr std::array<std::string_view, 4> kMarkers{"<|im_start|>", "<|im_end|>", "<|vision_start|>",
                                                   "<|vision_end|>"};

}  // namespace

int64_t LengthOf(std::span<const Piece> pieces) {
  int64_t length = 0;
  for (const Piece& piece : pieces) length += piece.length();
  return length;
}

absl::StatusOr<ChatTemplate> ChatTemplate::Read(const std::filesystem::path& tokenizer_file) {
  VT_ASSIGN_OR_RETURN(text::Tokenizer tokenizer, text::Tokenizer::Read(tokenizer_file, kMarkers));
  if (tokenizer.decodes()) return ChatTemplate(std::move(tokenizer));
  return Invalid(tokenizer_file.native(), ": is no byte-level BPE tokeniser, as Qwen2's is");
}

ChatTemplate::ChatTemplate(text::Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)),
      turn_start_(tokenizer_.Find(kMarkers[0]).value_or(0)),
      turn_end_(tokenizer_.Find(kMarkers[1]).value_or(0)),
      picture_start_(tokenizer_.Find(kMarkers[2]).value_or(0)),
      picture_end_(tokenizer_.Find(kMarkers[3]).value_or(0)) {}

std::vector<Piece> ChatTemplate::Lay(const Conversation& conversation) const {
  std::vector<Piece> pieces;
  // Text between two markers is encoded as one, since tokens may span its joints.
  std::string pending;
  const auto append = [&](const std::vector<int64_t>& ids) {
    if (ids.empty()) return;
    if (pieces.empty() || pieces.back().kind != Piece::Kind::kText) pieces.emplace_back();
    pieces.back().ids.insert(pieces.back().ids.end(), ids.begin(), ids.end());
  };
  const auto flush = [&] { append(tokenizer_.EncodeAsText(std::exchange(pending, ""))); };
  const auto marker = [&](int64_t id, std::string following) {
    flush();
    append({id});
    pending = std::move(following);
  };
  const auto picture = [&](Piece::Kind kind, const std::optional<Grid>& grid) {
    if (!grid) return;
    flush();
    pieces.push_back({kind, {picture_start_, picture_end_}, *grid});
  };

  marker(turn_start_, "system\n" + conversation.system);
  marker(turn_end_, "\n");
  marker(turn_start_, "user\n");
  picture(Piece::Kind::kVision, conversation.vision);
  picture(Piece::Kind::kSource, conversation.source);
  pending += conversation.text;
  marker(turn_end_, "\n");
  marker(turn_start_, "assistant\n");
  flush();
  picture(Piece::Kind::kTarget, conversation.target);
  if (conversation.answer) {
    std::vector<int64_t> labels = tokenizer_.EncodeAsText(*conversation.answer);
    labels.push_back(turn_end_);
    append(labels);
    pieces.back().labels = std::ssize(labels);
  }
  return pieces;
}

}  // namespace vtrain::recipes::unified
