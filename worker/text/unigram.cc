#include "worker/text/unigram.h"

#include <algorithm>

#include <absl/strings/str_format.h>

#include "common/text.h"

namespace vtrain::text {

Unigram::Unigram(const Node& node) : byte_fallback_(node["byte_fallback"].FlagOr(false)) {
  const std::vector<Node> entries = node["vocab"].Items();
  if (entries.empty()) throw node["vocab"].Error("is empty");
  ids_.reserve(entries.size());
  for (const Node& entry : entries) {
    const std::vector<Node> pair = entry.Items();
    if (pair.size() != 2) throw entry.Error("expected a piece and its score");
    ids_[pair[0].Text()] = std::ssize(scores_);
    scores_.push_back(pair[1].Number());
    longest_ = std::max(longest_, pair[0].Text().size());
  }
  constexpr double kUnknownPenalty = 10;
  unknown_id_ = node["unk_id"].Index(std::ssize(scores_));
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
}

std::optional<int64_t> Unigram::Find(std::string_view token) const { return IdIn(ids_, token); }

std::vector<Unigram::Piece> Unigram::BestEndings(std::string_view word) const {
  const auto after = [&](size_t offset) {
    return offset + FirstCharacter(word.substr(offset)).bytes;
  };
  std::vector<Piece> best(word.size() + 1);
  for (size_t start = 0; start < word.size(); start = after(start)) {
    const auto offer = [&](size_t end, int64_t id, double score) {
      const double total = best[start].total + score;
      if (best[end].id < 0 || total > best[end].total) best[end] = {start, id, total};
    };
    for (size_t end = start; end < word.size() && end - start <= longest_;) {
      const bool one_character = end == start;
      end = after(end);
      if (const std::optional<int64_t> id = Find(word.substr(start, end - start))) {
        offer(end, *id, scores_[*id]);
      } else if (one_character) {
        offer(end, unknown_id_, unknown_score_);
      }
    }
  }
  return best;
}

void Unigram::EncodeUnknown(std::string_view run, std::vector<int64_t>& ids) const {
  if (const std::optional<int64_t> id = Find(run); id || !byte_fallback_) {
    ids.push_back(id.value_or(unknown_id_));
    return;
  }
  const size_t before = ids.size();
  for (const unsigned char byte : run) {
    const std::optional<int64_t> id = Find(absl::StrFormat("<0x%02X>", byte));
    if (!id) {
      ids.resize(before);
      ids.push_back(unknown_id_);
      return;
    }
    ids.push_back(*id);
  }
}

void Unigram::Encode(std::string_view word, std::vector<int64_t>& ids) const {
  const std::vector<Piece> best = BestEndings(word);
  std::vector<size_t> ends;
  for (size_t end = word.size(); end > 0; end = best[end].start) ends.push_back(end);
  for (size_t start = 0; !ends.empty();) {
    const size_t end = ends.back();
    ends.pop_back();
    if (best[end].id != unknown_id_) {
      ids.push_back(best[end].id);
    } else if (!ends.empty() && best[ends.back()].id == unknown_id_) {
      continue;  // Unknown characters in a row count as one.
    } else {
      EncodeUnknown(word.substr(start, end - start), ids);
    }
    start = end;
  }
}

}  // namespace vtrain::text
