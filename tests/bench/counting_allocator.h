#pragma once

#include <malloc.h>

#include <algorithm>
#include <atomic>

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

namespace vtrain::test {

// Counts the bytes of CPU tensors.
struct CountingAllocator final : c10::Allocator {
  static void Free(void* data) {
    live -= static_cast<int64_t>(malloc_usable_size(data));
    c10::free_cpu(data);
  }
  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    peak = std::max(peak.load(), live += static_cast<int64_t>(malloc_usable_size(data)));
    return {data, data, &Free, at::Device(at::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &Free; }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  static inline std::atomic<int64_t> live = 0, peak = 0;
};

}  // namespace vtrain::test
