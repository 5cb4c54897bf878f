#pragma once

#include <ATen/core/Tensor.h>

namespace vtrain::kernels {

// at::linear of float tensors, through CpuMatmul.
at::Tensor CpuLinear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias);

}  // namespace vtrain::kernels
