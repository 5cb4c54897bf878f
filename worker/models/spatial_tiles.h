// Overlapping tiles, blended as diffusers and Open-Sora do. Tensors are [B, T, H, W, C].
#pragma once

#include <cstdint>
#include <functional>

#include <ATen/ATen.h>

namespace vtrain::models {

// Along one axis, a tile of `size` starts at every multiple of `stride`.
struct TileSpan {
  int64_t size = 0;
  int64_t stride = 0;

  int64_t overlap() const { return size - stride; }
  TileSpan operator/(int64_t factor) const { return {size / factor, stride / factor}; }
};

// Fades linearly from the last `overlap` positions of `before` to the first of `tile`, in place.
void BlendInto(const at::Tensor& tile, const at::Tensor& before, int64_t dim, int64_t overlap);

// `index` counts the tiles row by row.
using TileFunction = std::function<at::Tensor(size_t index, const at::Tensor& tile)>;

// Runs `function`, which takes tiles of `in` to tiles of `out`, over x. A size of 0 is one tile.
at::Tensor MapTiles(const at::Tensor& x, TileSpan in, TileSpan out, const TileFunction& function);

}  // namespace vtrain::models
