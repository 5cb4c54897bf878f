// Where each token of a pack is, and which it sees.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "worker/data/batch.h"
#include "worker/models/lance/config.h"
#include "worker/models/lance/pack.h"
#include "worker/recipes/unified/chat.h"
#include "worker/recipes/unified/positions.h"

namespace vtrain::recipes::unified {

// Fields of a pack. All are [labels].
inline constexpr const char* kLabels = "labels";
inline constexpr const char* kPredictedAt = "predicted_at";    // The place before each label's own.
inline constexpr const char* kLabelWeights = "label_weights";  // 1 / sqrt(n), for an answer of n.

class Layout {
 public:
  explicit Layout(const models::lance::Config& config) : config_(config) {}

  // Adds a sample, but for its first `skipped` pieces, which a model then must remember.
  void Add(std::span<const Piece> pieces, size_t skipped = 0);
  // On the CPU.
  data::Batch Fields() const;

 private:
  void AddPiece(const Piece& piece, int64_t first);

  const models::lance::Config& config_;
  std::vector<kernels::Span> spans_;
  std::vector<int64_t> positions_, text_at_, token_ids_, vision_at_, latent_at_, labels_,
      predicted_at_;
  std::vector<float> label_weights_;
  std::vector<at::Tensor> cells_;
};

// From those fields. The vision tokens, the latents and their times are left to the caller.
models::lance::Pack PackOf(const data::Batch& fields);

}  // namespace vtrain::recipes::unified
