// What this machine offers to workers.
#pragma once

#include <filesystem>
#include <vector>

#include <absl/status/statusor.h>

#include "server/launch/gpus.h"

namespace vtrain::server {

struct Machine {
  int cores = 1;
  int slots = 1;
  // One for each slot. Without any, slots only limit how many workers run at once.
  std::vector<Gpu> gpus;
};

// With `slots` 0, there is one for each GPU, or else for each core and at least two. With fewer
// GPUs than `slots`, it takes those that there are, if that is `min_slots` or more.
absl::StatusOr<Machine> InspectMachine(const std::filesystem::path& worker, int slots,
                                       int min_slots);

}  // namespace vtrain::server
