#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/plan/epoch_cache.h"
#include "worker/dataset/plan/pool.h"
#include "worker/dataset/plan/task_set.h"

namespace vtrain::dataset {

// For each task, an endless sequence of clips: its samples, shuffled anew in each of its epochs.
// Thread-safe.
class TaskStreams {
 public:
  // The catalog must outlive it. INVALID_ARGUMENT if no sample suits some task.
  static absl::StatusOr<std::unique_ptr<TaskStreams>> Create(const v1::JobSpec& spec,
                                                             const Catalog& catalog);
  TaskStreams(const v1::JobSpec& spec, const Catalog& catalog);

  const TaskSet& tasks() const { return tasks_; }
  const Catalog& catalog() const { return catalog_; }
  RandomKey key() const { return key_; }
  int64_t ClipsPerEpoch(int32_t task) const { return pools_[task].clips_per_epoch(); }
  // For messages: "unified.tasks[1] (text_to_video)".
  std::string Name(int32_t task) const;

  Clip At(int32_t task, int64_t number) const;
  // One from outside the sequence.
  Clip Any(int32_t task, RandomKey key,
           int32_t most_frames = std::numeric_limits<int32_t>::max()) const;
  // The clips of each task's first epoch, by size, without the steps.
  EpochSummary Summary() const;

 private:
  Clip Cut(int32_t task, int32_t item, RandomKey key, int32_t most_frames) const;

  const Catalog& catalog_;
  TaskSet tasks_;
  RandomKey key_;
  std::vector<Pool> pools_;
  std::deque<EpochCache<std::vector<int32_t>>> orders_;
};

}  // namespace vtrain::dataset
