// Plain ATen definitions of this folder's operations. They run on any device, and tests hold every
// faster kernel to them.
#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/activation.h"
#include "worker/kernels/adamw_step.h"
#include "worker/kernels/conv_geometry.h"
#include "worker/kernels/norms.h"

namespace vtrain::kernels::reference {

at::Tensor Conv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const ConvGeometry& geometry);

at::Tensor RowNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                   const RowNormOptions& options);
at::Tensor GroupNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const GroupNormOptions& options);
at::Tensor Activate(const at::Tensor& x, Activation kind, const at::Tensor& factor);
at::Tensor AddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate);
void AdamWStep(const AdamWTensors& tensors, const AdamWSettings& settings);

at::Tensor DepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight);

inline constexpr double kUnitEpsilon = 1e-10;

// LPIPS's comparison: the sum over C of weight * (u(a) - u(b))^2, where u(x) is
// x / (|x| + kUnitEpsilon). At x = 0, |x| has the gradient 0.
at::Tensor UnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight);

}  // namespace vtrain::kernels::reference
