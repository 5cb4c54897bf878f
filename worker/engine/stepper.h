#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "worker/engine/part_state.h"
#include "worker/engine/recipe.h"
#include "worker/parallel/sharder.h"

namespace vtrain::engine {

// The same on every rank.
struct StepResult {
  // The recipe's, and `lr` and `grad_norm`; a part after the first has its name and "/" in front.
  std::map<std::string, double> metrics;
  bool stop_requested = false;
  // False if a loss or gradient was not finite, in which case no weight was changed.
  bool updated = false;
  std::vector<int64_t> non_finite_micro_batches;
};

// Holds a recipe's parts on the device, and takes optimiser steps. A step's result depends on its
// number, the seed and its micro-batches, but not on how many ranks share them.
class Stepper {
 public:
  // The parts start with random values. Of `train`, this reads seed, steps and micro_batches.
  Stepper(Recipe& recipe, const parallel::Group& group, v1::Train train);

  // `batches` are this rank's: micro-batches rank, rank + ranks, ... The host reads from the
  // device exactly once.
  StepResult Run(int64_t step, const std::vector<data::Batch>& batches, bool request_stop);

  int64_t parameter_count() const;
  std::map<std::string, checkpoint::Snapshot::Part> Snapshot() const;
  absl::Status Restore(const std::map<std::string, checkpoint::Snapshot::Part>& saved);

 private:
  class Control;

  NamedTensors SumCounts(const std::vector<data::Batch>& batches) const;
  std::vector<parallel::Sharder::Target> Targets(const std::vector<Phase>& phases, size_t phase,
                                                 bool last_batch) const;
  void Accumulate(int64_t step, const std::vector<Phase>& phases,
                  const std::vector<data::Batch>& batches, Control& control);
  void Update(const std::vector<PartState*>& trained, const Control& control, StepResult& result);

  Recipe& recipe_;
  parallel::Group group_;
  v1::Train train_;
  parallel::Sharder sharder_;
  std::vector<PartState> parts_;
};

}  // namespace vtrain::engine
