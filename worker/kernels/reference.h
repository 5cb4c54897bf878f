// Plain ATen definitions of the operations in ops.h. They run on any device, and tests hold every
// faster kernel to them.
#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels::reference {

inline constexpr double kSmallestNorm = 1e-12;

at::Tensor Conv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const ConvGeometry& geometry);

// x / max(|x|, kSmallestNorm) * sqrt(C) * gamma. x: [..., C], gamma: [C].
at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& gamma);

at::Tensor RmsNormSilu(const at::Tensor& x, const at::Tensor& gamma);

at::Tensor DepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight);

inline constexpr double kUnitEpsilon = 1e-10;

// LPIPS's comparison: the sum over C of weight * (u(a) - u(b))^2, where u(x) is
// x / (|x| + kUnitEpsilon). At x = 0, |x| has the gradient 0.
at::Tensor UnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight);

}  // namespace vtrain::kernels::reference
