#pragma once

#include <utility>

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// The gradients of a convolution's weight and bias, from contiguous float CPU tensors. With AVX2,
// oneDNN's kernels for this run at a fifth of the speed of its forward ones. This one skips the
// padding, and its results do not depend on the number of threads.
// grad: [B, T', H', W', O], x: [B, T, H, W, I] -> [O, I, kT, kH, kW], [O].
std::pair<at::Tensor, at::Tensor> CpuConvParameterGradients(const at::Tensor& grad,
                                                            const at::Tensor& x, Triple kernel,
                                                            const ConvGeometry& geometry);

}  // namespace vtrain::kernels
