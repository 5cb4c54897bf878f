#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/plan/task_streams.h"

namespace vtrain::dataset {

// A clip, and how long it is in a pack.
struct Sized {
  Clip clip;
  int64_t tokens = 0;
  // At least `tokens`. An edit's is with its source: one that fitted only when that is dropped
  // would never be seen with it.
  int64_t whole_tokens = 0;
};

int64_t MaxSampleTokens(const v1::Packing& packing);

// What a pack may hold, by `unified.packing` and by the shortest samples that the data is known to
// have. Thread-safe.
class PackRules {
 public:
  using Groups = uint64_t;  // A bit for each entry of `packing.mandatory`.
  using Reserves = std::map<Groups, int64_t>;

  // `streams` must outlive it. INVALID_ARGUMENT if some task could never be in a pack.
  static absl::StatusOr<PackRules> Create(const v1::Packing& packing, const TaskStreams& streams,
                                          CountTokens count_tokens);

  const v1::Packing& packing() const { return packing_; }
  const TaskStreams& streams() const { return *streams_; }
  Groups mandatory() const { return mandatory_; }
  Groups Meets(int32_t task) const { return tasks_[task].meets; }
  // The shortest of the task's first clips, by its number. It fits.
  int64_t ShortestNumber(int32_t task) const { return tasks_[task].shortest_number; }
  const Sized& Shortest(int32_t task) const { return tasks_[task].shortest; }

  Sized Measure(const Clip& clip) const;
  // Whether it is short enough for a sample, and leaves room for the other mandatory groups.
  bool Fits(const Sized& one) const { return one.whole_tokens <= tasks_[one.clip.task].limit; }
  // The tokens with which these groups can surely be met. `known` keeps the answers.
  int64_t Reserve(Groups groups, Reserves& known) const;

 private:
  struct Task {
    Groups meets = 0;
    int64_t limit = 0;
    int64_t probed = 0;
    int64_t shortest_number = 0;
    Sized shortest;
  };

  PackRules(v1::Packing packing, const TaskStreams& streams, CountTokens count_tokens);

  // Looks for a shorter clip among the task's first so many.
  void Probe(int32_t task, int64_t clips);
  absl::Status SetLimits();

  v1::Packing packing_;
  const TaskStreams* streams_;
  CountTokens count_tokens_;
  Groups mandatory_ = 0;
  std::vector<Task> tasks_;
};

}  // namespace vtrain::dataset
