// Checkpoints on disk; docs/checkpoint-format.md gives the format.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "worker/checkpoint/run_folder.h"
#include "worker/checkpoint/snapshot.h"

namespace vtrain::checkpoint {

struct Shard {
  int index = 0;
  int count = 1;
};

// Writes, syncs and verifies one rank's tensors in an attempt's staging folder.
absl::Status WriteShard(FileSystem& files, const std::filesystem::path& staging,
                        const Snapshot& snapshot, Shard shard);

// Waits for all shards unless `abandoned`, then publishes the checkpoint, whole or not at all.
absl::Status Commit(const Attempt& attempt, const Snapshot& snapshot, int shards,
                    const std::function<bool()>& abandoned);

// Deletes all but the newest `keep` and the one with the highest score; 0 keeps all.
absl::Status Prune(const Attempt& attempt, int64_t keep,
                   const std::map<int64_t, double>& score_of_step = {});

// The step of the newest checkpoint whose checksums hold, or 0 if the run has no checkpoint. Newer,
// damaged ones are renamed, and `warn` is told. If all are damaged, it fails and touches nothing.
absl::StatusOr<int64_t> NewestIntact(const Attempt& attempt,
                                     const std::function<void(const std::string&)>& warn);

// The folder of the checkpoint that a user means by a checkpoint's or a run's folder, verified.
absl::StatusOr<std::filesystem::path> Locate(const std::filesystem::path& checkpoint_or_run);

// Maps the tensors, without verifying them again.
absl::StatusOr<Snapshot> Load(const std::filesystem::path& folder);

}  // namespace vtrain::checkpoint
