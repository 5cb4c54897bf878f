#define USE_C10D_NCCL

#include <c10/cuda/CUDAFunctions.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "worker/parallel/backends.h"

namespace vtrain::parallel {

c10::intrusive_ptr<c10d::Backend> CreateNcclBackend(const Membership& membership,
                                                    at::Device device) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  c10::cuda::set_device(device.index());
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = membership.timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(membership.store, membership.rank,
                                                     membership.size, options);
}

}  // namespace vtrain::parallel
