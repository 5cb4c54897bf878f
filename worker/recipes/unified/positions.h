#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "worker/recipes/unified/chat.h"

namespace vtrain::recipes::unified {

using Position = std::array<int64_t, 3>;  // Time, row and column.

inline constexpr int64_t kTimeOfAFrame = 2;

// Where RoPE places each token of one sample. Unless it is `multimodal`, a picture and its markers
// share one position.
std::vector<Position> PositionsOf(std::span<const Piece> pieces, bool multimodal);

}  // namespace vtrain::recipes::unified
