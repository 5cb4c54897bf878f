#include "worker/text/bpe.h"

#include <functional>
#include <queue>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "common/text.h"

namespace vtrain::text {
namespace {

void RefuseOtherKinds(const Node& node) {
  if (const Node dropout = node["dropout"]; !dropout.is_null() && dropout.Number() != 0) {
    throw dropout.Error("is not supported, since a caption must always give the same tokens");
  }
  if (const Node prefix = node["continuing_subword_prefix"]; !prefix.TextOr("").empty()) {
    throw prefix.Unsupported("none");
  }
  if (const Node fallback = node["byte_fallback"]; fallback.FlagOr(false)) {
    throw fallback.Error("is not supported for BPE");
  }
}

// Older files write the two as one text.
std::vector<std::string> PairOf(const Node& merge) {
  std::vector<std::string> pair;
  if (merge.is_text()) {
    pair = absl::StrSplit(merge.Text(), ' ');
  } else {
    for (const Node& token : merge.Items()) pair.push_back(token.Text());
  }
  if (pair.size() != 2) throw merge.Error("expected two tokens");
  return pair;
}

}  // namespace

Bpe::Bpe(const Node& node)
    : word_end_(node["end_of_word_suffix"].TextOr("")),
      fuses_unknown_(node["fuse_unk"].FlagOr(false)),
      prefers_whole_words_(node["ignore_merges"].FlagOr(false)) {
  RefuseOtherKinds(node);
  const auto entries = node["vocab"].Entries();
  if (entries.empty()) throw node["vocab"].Error("is empty");
  ids_.reserve(entries.size());
  for (const auto& [token, id] : entries) ids_[token] = id.Index(std::ssize(entries));
  if (const Node unknown = node["unk_token"]; !unknown.is_null()) {
    unknown_id_ = Known(unknown.Text(), unknown);
  }
  ReadMerges(node["merges"]);
}

void Bpe::ReadMerges(const Node& list) {
  int64_t rank = 0;
  for (const Node& merge : list.Items()) {
    const std::vector<std::string> pair = PairOf(merge);
    const int64_t left = Known(pair[0], merge), right = Known(pair[1], merge);
    merges_[PairKey(left, right)] = {rank++, Known(pair[0] + pair[1], merge)};
  }
}

int64_t Bpe::Known(const std::string& token, const Node& place) const {
  const auto found = ids_.find(token);
  if (found != ids_.end()) return found->second;
  throw place.Error(absl::StrCat("'", token, "' is not in the vocabulary"));
}

std::optional<int64_t> Bpe::Find(std::string_view token) const { return IdIn(ids_, token); }

std::vector<std::string> Bpe::Spellings() const {
  if (!word_end_.empty()) return {};
  std::vector<std::string> tokens(ids_.size());
  for (const auto& [token, id] : ids_) tokens[id] = token;
  return tokens;
}

// Without an unknown token, a character outside the vocabulary is left out.
std::vector<int64_t> Bpe::Characters(std::string_view word) const {
  std::vector<int64_t> ids;
  bool after_unknown = false;
  while (!word.empty()) {
    std::string character(word.substr(0, FirstCharacter(word).bytes));
    word.remove_prefix(character.size());
    if (word.empty()) character += word_end_;
    const std::optional<int64_t> id = Find(character);
    if (id) {
      ids.push_back(*id);
    } else if (unknown_id_ && !(fuses_unknown_ && after_unknown)) {
      ids.push_back(*unknown_id_);
    }
    after_unknown = !id;
  }
  return ids;
}

void Bpe::Encode(std::string_view word, std::vector<int64_t>& ids) const {
  if (const auto whole = prefers_whole_words_ ? Find(word) : std::nullopt) {
    ids.push_back(*whole);
    return;
  }
  // A linked list. A merge keeps the left place, and unlinks the right one.
  std::vector<int64_t> tokens = Characters(word);
  const int64_t end = std::ssize(tokens);
  std::vector<int64_t> previous(end + 1), next(end);
  for (int64_t i = 0; i < end; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
  }
  const auto merge_at = [&](int64_t left) -> const Merge* {
    if (left < 0 || next[left] == end) return nullptr;
    const auto found = merges_.find(PairKey(tokens[left], tokens[next[left]]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  using RankAndPlace = std::pair<int64_t, int64_t>;
  std::priority_queue<RankAndPlace, std::vector<RankAndPlace>, std::greater<>> queue;
  const auto offer = [&](int64_t left) {
    if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
  };
  for (int64_t i = 0; i < end; ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, left] = queue.top();
    queue.pop();
    const Merge* merge = merge_at(left);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed since.
    tokens[left] = merge->id;
    next[left] = std::exchange(next[next[left]], end);
    previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  for (int64_t i = 0; i < end; i = next[i]) ids.push_back(tokens[i]);
}

}  // namespace vtrain::text
