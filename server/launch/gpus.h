#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain::server {

struct Gpu {
  std::string uuid;
  std::string model;
  int64_t memory_bytes = 0;
};

// Asks NVML, which is loaded only now and creates no CUDA context. The order is nvidia-smi's.
// Without the library or a driver there are none. A GPU that does not answer has no UUID.
absl::StatusOr<std::vector<Gpu>> FindGpus();

// Those that a value of CUDA_VISIBLE_DEVICES names, in its order: numbers, UUIDs or their starts,
// and MIG instances. As in CUDA, the list ends at an entry that names none.
std::vector<Gpu> VisibleGpus(const std::vector<Gpu>& all, std::string_view visible);

}  // namespace vtrain::server
