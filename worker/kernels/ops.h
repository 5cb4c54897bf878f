// The differentiable operations that models call. Each picks the fastest kernel for its inputs'
// device and type, and equals its namesake in reference.h. Activations are channels-last.
#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// x: [B, T, H, W, I], weight: [O, I, kT, kH, kW], bias: [O] or undefined -> [B, T', H', W', O].
// The input is never copied to pad it.
at::Tensor Conv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const ConvGeometry& geometry);

// at::linear. The bias may be undefined.
at::Tensor Linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);

// Conv3d of x with each pixel repeated over 2x2, for a kernel of 3x3 in space and a stride of 1. It
// takes four ninths of the multiplications, and never makes that larger input. `geometry` is for x
// itself, whose sides it pads by one unless x already has such a border.
at::Tensor UpsampledConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                           const ConvGeometry& geometry);

// Convolves each channel by itself, with zeros around the clip to keep its size.
// x: [B, T, H, W, C], weight: [C, 1, kT, kH, kW] of odd sizes.
at::Tensor DepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight);

// a, b: [..., C], weight: [C] -> fp32 [...]. The weight gets no gradient.
at::Tensor UnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight);

}  // namespace vtrain::kernels
