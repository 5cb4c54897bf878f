#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// Pads [B, T, H, W, C] with copies of the nearest position, on any device. ATen's replication_pad3d
// wants channels first, and its gradient on a GPU is not deterministic.
at::Tensor RepeatEdges(const at::Tensor& x, const Triple& before, const Triple& after);

}  // namespace vtrain::kernels
