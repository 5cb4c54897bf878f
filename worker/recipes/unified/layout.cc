#include "worker/recipes/unified/layout.h"

#include <cmath>

#include <ATen/ATen.h>

#include "worker/models/lance/layer.h"
#include "worker/models/lance/positions.h"

namespace vtrain::recipes::unified {
namespace {

using Kind = Piece::Kind;
using Mode = kernels::Span::Mode;

Mode ModeOf(Kind kind) {
  if (kind == Kind::kText) return Mode::kCausal;
  return kind == Kind::kTarget ? Mode::kNoise : Mode::kFull;
}

at::Tensor Longs(const std::vector<int64_t>& values) {
  return at::tensor(values, at::device(at::kCPU).dtype(at::kLong));
}

}  // namespace

void Layout::Add(std::span<const Piece> pieces, size_t skipped) {
  const std::vector<Position> positions = PositionsOf(pieces, config_.multimodal_rope);
  int64_t first = std::ssize(positions_) / 3;
  for (const Position& position : std::span(positions).subspan(LengthOf(pieces.first(skipped)))) {
    positions_.insert(positions_.end(), position.begin(), position.end());
  }
  for (size_t i = skipped; i < pieces.size(); first += pieces[i++].length()) {
    spans_.push_back({pieces[i].length(), ModeOf(pieces[i].kind), i == skipped});
    AddPiece(pieces[i], first);
  }
}

void Layout::AddPiece(const Piece& piece, int64_t first) {
  token_ids_.insert(token_ids_.end(), piece.ids.begin(), piece.ids.end());
  const int64_t length = piece.length();
  for (int64_t i = 0; i < length; ++i) {
    if (piece.kind == Kind::kText || i == 0 || i + 1 == length) {
      text_at_.push_back(first + i);
    } else {
      (piece.kind == Kind::kVision ? vision_at_ : latent_at_).push_back(first + i);
    }
  }
  for (int64_t i = length - piece.labels; i < length; ++i) {
    labels_.push_back(piece.ids[i]);
    predicted_at_.push_back(first + i - 1);
    label_weights_.push_back(1 / std::sqrt(static_cast<float>(piece.labels)));
  }
  if (piece.kind == Kind::kSource || piece.kind == Kind::kTarget) {
    cells_.push_back(models::lance::LatentCells(config_, piece.grid.frames, piece.grid.rows,
                                                piece.grid.columns));
  }
}

data::Batch Layout::Fields() const {
  return {{"host/spans", models::lance::SpanTable(spans_)},
          {"positions", Longs(positions_).view({std::ssize(positions_) / 3, 3}).t().contiguous()},
          {"text_at", Longs(text_at_)},
          {"token_ids", Longs(token_ids_)},
          {"vision_at", Longs(vision_at_)},
          {"latent_at", Longs(latent_at_)},
          {"cells", cells_.empty() ? Longs({}).view({0, 3}) : at::cat(cells_)},
          {kLabels, Longs(labels_)},
          {kPredictedAt, Longs(predicted_at_)},
          {kLabelWeights, at::tensor(label_weights_, at::device(at::kCPU))}};
}

models::lance::Pack PackOf(const data::Batch& fields) {
  return {.spans = models::lance::SpansOf(fields.at("host/spans")),
          .positions = fields.at("positions"),
          .text_at = fields.at("text_at"),
          .token_ids = fields.at("token_ids"),
          .vision_at = fields.at("vision_at"),
          .latent_at = fields.at("latent_at"),
          .cells = fields.at("cells")};
}

}  // namespace vtrain::recipes::unified
