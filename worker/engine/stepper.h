#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "worker/engine/buffer_updates.h"
#include "worker/engine/control_vector.h"
#include "worker/engine/part_state.h"
#include "worker/engine/phase_clock.h"
#include "worker/engine/recipe.h"
#include "worker/engine/upload.h"
#include "worker/parallel/sharder.h"

namespace vtrain::engine {

struct Requests {
  bool stop = false;
  bool save = false;
};

// The same on every rank, but for the timings.
struct StepResult {
  enum class Outcome {
    kUpdated,
    // These two change no weight. The first is how an fp16 loss scale finds its level.
    kScaleLowered,
    kNotFinite,
  };

  Outcome outcome = Outcome::kUpdated;
  // The phases', and each trained part's `lr`, `grad_norm` and `loss_scale`. Those of a part after
  // the first have its name and "/" in front.
  std::map<std::string, double> metrics;
  // On a GPU, an update that is still running is counted with the next step.
  std::map<std::string, double> timings;
  std::vector<std::string> parts;  // Those that the step was to train.
  Requests requested;              // By any rank.
  std::vector<int64_t> non_finite_micro_batches;
};

RandomKey KeyOfMicroBatch(const v1::Train& train, int64_t step, int64_t micro_batch);

// Holds a recipe's parts on the device, and takes optimiser steps. A step's result depends on its
// number, the seed and its micro-batches, but not on how many ranks share them, or how. A recipe
// serves one stepper only.
class Stepper {
 public:
  // `train.steps` must be set. Initialize or Restore gives the parts their values.
  Stepper(Recipe& recipe, const parallel::Group& group, v1::Train train, const v1::Ema& ema = {});

  // Reads this rank's share of the fixed parameters, which nothing else sets. Call it first.
  absl::Status LoadFixed(const Cancelled& cancelled);
  // Parameters that `weights` lacks get random values. Schedules start after `step`.
  void Initialize(const PartWeights& weights = {}, int64_t step = 0);
  // Leaves alone the parts that `saved` lacks.
  absl::Status Restore(const checkpoint::Snapshot& saved);

  // `batches` are this rank's: micro-batches rank, rank + ranks, ... The host reads from the
  // device exactly once.
  StepResult Run(int64_t step, const std::vector<data::Batch>& batches, Requests requests = {});

  std::vector<PartState>& parts() { return parts_; }
  parallel::Sharder& sharder() { return sharder_; }
  // What Restore needs besides the parts.
  std::map<std::string, double> Counters() const;

 private:
  NamedTensors SumCounts(const std::vector<data::Batch>& batches) const;
  const PartState& PartOf(const Phase& phase) const;
  BufferUpdates Accumulate(int64_t step, const std::vector<Phase>& phases,
                           const std::vector<data::Batch>& batches, const ControlVector& control);
  void Conclude(int64_t step, const std::vector<PartState*>& trained, const ControlVector& control,
                StepResult& result);

  Recipe& recipe_;
  parallel::Group group_;
  v1::Train train_;
  parallel::Sharder sharder_;
  PhaseClock clock_;
  Uploader upload_;
  std::vector<PartState> parts_;
};

}  // namespace vtrain::engine
