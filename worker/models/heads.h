#pragma once

#include <ATen/ATen.h>

namespace vtrain::models {

// [B, L, heads * D] -> [B, heads, L, D]
inline at::Tensor SplitHeads(const at::Tensor& x, int64_t heads) {
  return x.unflatten(-1, {heads, -1}).transpose(1, 2);
}

// [B, heads, L, D] -> [B, L, heads * D]
inline at::Tensor JoinHeads(const at::Tensor& x) { return x.transpose(1, 2).flatten(2); }

}  // namespace vtrain::models
