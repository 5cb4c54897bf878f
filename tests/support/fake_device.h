#pragma once

#include <ATen/ATen.h>

namespace vtrain::test {

// A device that is not the CPU, though its memory is the host's. As on CUDA, mixing its tensors
// with CPU tensors fails, and CPU-only kernels are not used.
at::Device FakeDevice();

// How often the calling thread has copied from the fake device to the CPU or asked it for a
// number. On a GPU, each would wait for all queued work.
int64_t HostReads();

}  // namespace vtrain::test
