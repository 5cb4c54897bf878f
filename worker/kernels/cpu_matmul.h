#pragma once

#include <ATen/core/Tensor.h>

namespace vtrain::kernels {

// a b + bias, for float matrices that are not empty, on a CPU with AVX2. `bias` may be undefined.
// The order of the sums does not depend on the number of threads.
//
// ATen calls MKL, which is slow on AMD's processors, and so is oneDNN's matmul with AVX2. oneDNN's
// SGEMM is as fast as this, but falls back to plain loops beside the copy of it in LibTorch.
at::Tensor CpuMatmul(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias);

}  // namespace vtrain::kernels
