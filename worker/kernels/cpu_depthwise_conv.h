#pragma once

#include <ATen/ATen.h>

namespace vtrain::kernels {

// DepthwiseConv3d of float CPU tensors, with vectors along the channels. Its results do not depend
// on the number of threads.
at::Tensor CpuDepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight);

}  // namespace vtrain::kernels
