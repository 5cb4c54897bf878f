// What this machine offers to workers.
#pragma once

#include <filesystem>

#include <absl/status/statusor.h>

namespace vtrain::server {

struct Machine {
  int cores = 1;
  // Slot n is GPU n if there are GPUs; otherwise slots only limit how many workers run at once.
  int slots = 1;
  bool has_gpus = false;
};

// The worker program is asked for the GPUs, since a CPU build can use none. With `slots` 0, there
// is one for each GPU, or else for each core and at least two.
absl::StatusOr<Machine> InspectMachine(const std::filesystem::path& worker, int slots);

}  // namespace vtrain::server
