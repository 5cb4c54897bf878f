#include "worker/kernels/portable_conv.h"

namespace vtrain::kernels {

at::Tensor PortableConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                          const ConvGeometry& geometry) {
  // ATen pads both ends of an axis alike. Padding by whole strides more than is asked for only
  // adds outputs at the ends, which are then dropped.
  Triple padding = geometry.pad_before;
  for (int axis = 0; axis < 3; ++axis) {
    while (padding[axis] < geometry.pad_after[axis]) padding[axis] += geometry.stride[axis];
  }
  at::Tensor y = at::conv3d(x.permute({0, 4, 1, 2, 3}), weight, bias, geometry.stride, padding)
                     .permute({0, 2, 3, 4, 1});
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t first = (padding[axis] - geometry.pad_before[axis]) / geometry.stride[axis];
    const int64_t size = geometry.OutputSize(axis, x.size(axis + 1), weight.size(axis + 2));
    if (size != y.size(axis + 1)) y = y.narrow(axis + 1, first, size);
  }
  return y;
}

}  // namespace vtrain::kernels
