#pragma once

#include <vector>

#include "worker/text/model.h"
#include "worker/text/node.h"

namespace vtrain::text {

// Spells a word with the pieces whose scores have the largest sum.
class Unigram final : public Model {
 public:
  explicit Unigram(const Node& node);

  int64_t size() const override { return std::ssize(scores_); }
  std::optional<int64_t> Find(std::string_view token) const override;
  void Encode(std::string_view word, std::vector<int64_t>& ids) const override;

 private:
  struct Piece {
    size_t start = 0;
    int64_t id = -1;
    double total = 0;  // With all pieces before it.
  };

  // For each byte offset, the last piece of the best spelling that ends there.
  std::vector<Piece> BestEndings(std::string_view word) const;
  void EncodeUnknown(std::string_view run, std::vector<int64_t>& ids) const;

  TokenIds ids_;
  std::vector<double> scores_;
  size_t longest_ = 0;
  int64_t unknown_id_;
  double unknown_score_;
  bool byte_fallback_;
};

}  // namespace vtrain::text
