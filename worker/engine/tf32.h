#pragma once

#include <ATen/ATen.h>

namespace vtrain::engine {

// For the whole process.
inline void AllowTf32(bool allowed, at::Device device) {
  if (!device.is_cuda()) return;
  at::globalContext().setAllowTF32CuDNN(allowed);
  at::globalContext().setAllowTF32CuBLAS(allowed);
}

}  // namespace vtrain::engine
