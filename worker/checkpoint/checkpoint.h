// Checkpoints on disk; docs/run-folder.md gives the format.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "worker/checkpoint/run_folder.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// All that training needs in order to go on exactly as if it had never stopped.
struct Snapshot {
  struct Part {
    int64_t updates = 0;
    // By kind, such as "weights", then by parameter name.
    std::map<std::string, NamedTensors> tensors;
  };

  int64_t step = 0;
  int64_t data_position = 0;
  std::map<std::string, Part> parts;
};

// The checkpoint appears whole or not at all.
absl::Status Save(const Attempt& attempt, const Snapshot& snapshot);

// Deletes all but the newest `keep`; 0 keeps all.
absl::Status Prune(const Attempt& attempt, int64_t keep);

// The step of the newest checkpoint whose checksums hold, or 0 if the run has no checkpoint. Newer,
// damaged ones are renamed, and `warn` is told. If all are damaged, it fails and touches nothing.
absl::StatusOr<int64_t> NewestIntact(const Attempt& attempt,
                                     const std::function<void(const std::string&)>& warn);

// Maps the tensors, without verifying them again.
absl::StatusOr<Snapshot> Load(const std::filesystem::path& folder);

}  // namespace vtrain::checkpoint
