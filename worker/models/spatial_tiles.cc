#include "worker/models/spatial_tiles.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/progress.h"

namespace vtrain::models {

void BlendInto(const at::Tensor& tile, const at::Tensor& before, int64_t dim, int64_t overlap) {
  overlap = std::min({overlap, tile.size(dim), before.size(dim)});
  if (overlap == 0) return;
  std::vector<int64_t> shape(tile.dim(), 1);
  shape[dim] = overlap;
  const auto wide = tile.options().dtype(at::promote_types(tile.scalar_type(), at::kFloat));
  const at::Tensor share = at::arange(overlap, wide).view(shape) / overlap;
  const at::Tensor start = tile.narrow(dim, 0, overlap);
  start.copy_(before.narrow(dim, -overlap, overlap) * (1 - share) + start * share);
}

at::Tensor MapTiles(const at::Tensor& x, TileSpan in, TileSpan out, const TileFunction& function) {
  if (in.size == 0 || std::max(x.size(2), x.size(3)) <= in.size) return function(0, x);
  std::vector<at::Tensor> rows, above;
  size_t index = 0;
  for (int64_t top = 0; top < x.size(2); top += in.stride) {
    std::vector<at::Tensor> row, kept;
    for (int64_t left = 0; left < x.size(3); left += in.stride) {
      const at::Tensor tile =
          function(index++, x.slice(2, top, top + in.size).slice(3, left, left + in.size));
      if (top > 0) BlendInto(tile, above[row.size()], 2, out.overlap());
      if (left > 0) BlendInto(tile, row.back(), 3, out.overlap());
      row.push_back(tile);
      kept.push_back(tile.slice(2, 0, out.stride).slice(3, 0, out.stride));
      progress::Tick();
    }
    rows.push_back(at::cat(kept, 3));
    above = std::move(row);
  }
  return at::cat(rows, 2);
}

}  // namespace vtrain::models
