#pragma once

#include <vector>

#include <ATen/ATen.h>

#include "worker/kernels/span_attention.h"

namespace vtrain::models::lance {

// Whole samples, one after another: N tokens, of which each is text, vision or a latent's patch.
// Any kind may have none. The tensors are on the model's device.
struct Pack {
  std::vector<kernels::Span> spans;
  at::Tensor positions;  // long [3, N]: time, row and column. Plain RoPE reads only the first.

  at::Tensor text_at;    // long [n]: places in the pack.
  at::Tensor token_ids;  // long [n]

  at::Tensor vision_at;  // long [v]
  at::Tensor vision;     // [v, vision width], from the tower.

  at::Tensor latent_at;  // long [m]
  at::Tensor latents;    // fp32 [m, patch features]
  at::Tensor times;      // fp32 [m], from 0, clean, to 1.
  at::Tensor cells;      // long [m, 3]: frame, row and column in the latent's own grid.
};

}  // namespace vtrain::models::lance
