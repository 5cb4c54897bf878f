#pragma once

#include <array>
#include <cstdint>

namespace vtrain::kernels {

// One value each for time, height and width.
using Triple = std::array<int64_t, 3>;

// Padding is zeros, and may differ between the two ends of an axis.
struct ConvGeometry {
  Triple stride{1, 1, 1};
  Triple pad_before{0, 0, 0};
  Triple pad_after{0, 0, 0};

  int64_t OutputSize(int axis, int64_t input, int64_t kernel) const {
    return (input + pad_before[axis] + pad_after[axis] - kernel) / stride[axis] + 1;
  }
};

}  // namespace vtrain::kernels
