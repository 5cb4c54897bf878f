#pragma once

#include <malloc.h>

#include <limits>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include "worker/kernels/deterministic_attention.h"

namespace vtrain::kernels {

// Once in a process, before its first tensor.
inline void TuneForTraining(int threads) {
  at::set_num_threads(threads);
  // Otherwise glibc returns each large tensor to the kernel, and the next step faults it in again.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
  // A resumed run must repeat the steps of an unbroken one.
  at::globalContext().setDeterministicCuDNN(true);
  UseDeterministicFusedAttention();
}

}  // namespace vtrain::kernels
