#pragma once

#include <ATen/ATen.h>

namespace vtrain::kernels {

// UnitDistance of float CPU tensors, in one pass each way, keeping only its inputs.
at::Tensor CpuUnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight);

}  // namespace vtrain::kernels
