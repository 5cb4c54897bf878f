// Two mistakes in a machine's set-up on which NCCL hangs, or fails without naming the cause.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace vtrain::worker {

struct NcclSetting {
  std::string wanted_interfaces;        // NCCL_SOCKET_IFNAME.
  std::vector<std::string> interfaces;  // Those that are up and have an address.
  int64_t shared_memory_bytes = -1;     // Free in /dev/shm; negative if NCCL will not use it.

  static NcclSetting OfThisMachine();
  absl::Status Check(int workers) const;
};

}  // namespace vtrain::worker
