// What tells the model where and when a token is.
#pragma once

#include <cstdint>

#include <ATen/ATen.h>

#include "worker/models/lance/config.h"

namespace vtrain::models::lance {

// Pack::cells for a grid of this many patches, row by row: long [frames * rows * columns, 3] on the
// CPU. This is where `interpolate_pos` takes effect.
at::Tensor LatentCells(const Config& config, int64_t frames, int64_t rows, int64_t columns);

// long [m, 3] -> fp32 [m, width]: the rows of Lance's `latent_pos_embed`, also beyond its edges.
at::Tensor CellEmbedding(const at::Tensor& cells, int64_t width);

// [m] -> fp32 [m, kTimeFeatures]
inline constexpr int64_t kTimeFeatures = 256;
at::Tensor TimeFeatures(const at::Tensor& times);

// long [3, N] -> fp32 [N, head_dim / 2]
at::Tensor RotaryAngles(const Config& config, const at::Tensor& positions);

}  // namespace vtrain::models::lance
