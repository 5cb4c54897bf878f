#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "worker/text/model.h"
#include "worker/text/node.h"

namespace vtrain::text {

// Byte-pair encoding: starts from a word's characters, and joins neighbours in the order of a list.
class Bpe final : public Model {
 public:
  explicit Bpe(const Node& node);

  int64_t size() const override { return std::ssize(ids_); }
  std::optional<int64_t> Find(std::string_view token) const override;
  std::vector<std::string> Spellings() const override;
  // In O(n log n) for a word of n characters.
  void Encode(std::string_view word, std::vector<int64_t>& ids) const override;

 private:
  struct Merge {
    int64_t rank, id;
  };

  void ReadMerges(const Node& list);
  int64_t Known(const std::string& token, const Node& place) const;
  int64_t PairKey(int64_t left, int64_t right) const { return left * size() + right; }
  std::vector<int64_t> Characters(std::string_view word) const;

  TokenIds ids_;
  std::unordered_map<int64_t, Merge> merges_;  // By PairKey.
  std::string word_end_;
  std::optional<int64_t> unknown_id_;
  bool fuses_unknown_, prefers_whole_words_;
};

}  // namespace vtrain::text
