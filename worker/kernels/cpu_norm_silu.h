#pragma once

#include <ATen/ATen.h>

namespace vtrain::kernels {

// RmsNormSilu of float CPU tensors in one pass over memory, and one more for backward. It saves
// only its input, and its results do not depend on the number of threads.
at::Tensor CpuRmsNormSilu(const at::Tensor& x, const at::Tensor& gamma);

}  // namespace vtrain::kernels
