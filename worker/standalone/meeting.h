// How ranks find each other when no coordinator introduces them.
#pragma once

#include <chrono>
#include <string>

#include <absl/status/statusor.h>
#include <torch/csrc/distributed/c10d/Store.hpp>

#include "worker/standalone/launch.h"

namespace vtrain::standalone {

struct Meeting {
  // Holds no key of an earlier start, although the launcher's store may.
  c10::intrusive_ptr<c10d::Store> store;
  std::string host;  // The address on which this rank listens for the others.
};

// Returns once all ranks are there, or with CANCELLED soon after a request to stop. After a failure
// a thread may still be waiting, so the process must leave without running destructors.
absl::StatusOr<Meeting> Meet(const Launch& launch, std::chrono::seconds patience);

// Tells rank 0 which GPU this rank has. There it waits for all, and fails if two have the same.
absl::Status CompareGpus(c10d::Store& store, const Launch& launch, int cuda_device);

}  // namespace vtrain::standalone
