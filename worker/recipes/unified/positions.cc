#include "worker/recipes/unified/positions.h"

#include <algorithm>

namespace vtrain::recipes::unified {
namespace {

constexpr int64_t kTimeOfVision = 1000;

Position OnAllAxes(int64_t place) { return {place, place, place}; }

// The markers count as text. `next` moves past the greatest position.
std::vector<Position> Spread(const Grid& grid, int64_t& next) {
  std::vector<Position> positions{OnAllAxes(next)};
  const int64_t first = next + 1;
  for (int64_t frame = 0; frame < grid.frames; ++frame) {
    for (int64_t row = 0; row < grid.rows; ++row) {
      for (int64_t column = 0; column < grid.columns; ++column) {
        positions.push_back({first + kTimeOfAFrame * frame, first + row, first + column});
      }
    }
  }
  next = std::ranges::max(positions.back()) + 1;
  positions.push_back(OnAllAxes(next++));
  return positions;
}

}  // namespace

std::vector<Position> PositionsOf(std::span<const Piece> pieces, bool multimodal) {
  std::vector<Position> all, source;
  int64_t next = 0;
  for (const Piece& piece : pieces) {
    if (piece.kind == Piece::Kind::kText) {
      for (int64_t i = 0; i < piece.length(); ++i) all.push_back(OnAllAxes(next++));
      continue;
    }
    if (!multimodal) {
      all.insert(all.end(), piece.length(), OnAllAxes(next++));
      continue;
    }
    std::vector<Position> own = Spread(piece.grid, next);
    if (piece.kind == Piece::Kind::kVision) {
      const int64_t shift = kTimeOfVision - own.front()[0];
      for (Position& position : own) position[0] += shift;
    } else if (piece.kind == Piece::Kind::kSource) {
      source = own;
    } else if (source.size() == own.size()) {
      own = source;  // So that an edit finds each place of its source.
    }
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace vtrain::recipes::unified
