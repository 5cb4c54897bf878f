#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <string>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "worker/checkpoint/snapshot.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {

// Saves in the background. Training waits only while the state is copied to host buffers, which
// are reused, or if the previous checkpoint is still being written.
class Checkpointer {
 public:
  // Rank 0's part, on the background thread: waits for the shards, and publishes.
  using Commit = std::function<absl::Status(const checkpoint::Snapshot& snapshot, int shards,
                                            absl::Time begun, const Recipe::Cancelled& abandoned)>;

  Checkpointer(Stepper& stepper, parallel::Group group, FileSystem& files,
               std::filesystem::path staging, Commit commit);
  ~Checkpointer();

  // These two are collective. Begin adds the stepper's state to `snapshot`.
  absl::Status Begin(checkpoint::Snapshot snapshot);
  // Returns once the checkpoint that was begun is published.
  absl::Status Finish();

  // This rank's error, if its background work has failed.
  absl::Status Poll() const;

 private:
  // The other ranks are replicas of these.
  bool Writes() const { return group_.rank() < shards_; }
  absl::Status Write() const;

  Stepper& stepper_;
  parallel::Group group_;
  FileSystem& files_;
  std::filesystem::path staging_;
  Commit commit_;
  int shards_;
  std::map<std::string, NamedTensors> host_buffers_;  // By part, then kind.
  checkpoint::Snapshot snapshot_;
  std::atomic<bool> abandoned_ = false;
  std::shared_future<absl::Status> written_, committed_;
};

}  // namespace vtrain::engine
