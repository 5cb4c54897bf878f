#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// Conv3d of float CPU tensors, through oneDNN itself. ATen cannot pass uneven padding on to
// oneDNN, and sends small batches to slow_conv3d.
at::Tensor CpuConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const ConvGeometry& geometry);

}  // namespace vtrain::kernels
