#pragma once

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"

namespace vtrain::kernels {

// Conv3d through ATen, and so through cuDNN on a GPU, without a padded copy of the input.
at::Tensor PortableConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                          const ConvGeometry& geometry);

}  // namespace vtrain::kernels
