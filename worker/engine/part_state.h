#pragma once

#include <string>

#include <absl/status/status.h>

#include "worker/checkpoint/snapshot.h"
#include "worker/engine/recipe.h"
#include "worker/optim/adamw.h"
#include "worker/parallel/sharded_module.h"

namespace vtrain::engine {

// This rank's share of a part in training: weights, optimiser and moving average.
class PartState {
 public:
  PartState(const Part& part, parallel::ShardedModule& module, v1::Ema ema, int64_t total_steps);

  const std::string& name() const { return name_; }
  parallel::ShardedModule& module() const { return module_; }

  // Starts afresh, with random values for the parameters that `weights` lacks.
  void Initialize(const NamedTensors& weights, RandomKey key, int64_t step);
  // A part that has had no update keeps a new optimiser.
  absl::Status Restore(const checkpoint::Snapshot::Part& saved);

  // Unscales, clips and applies the gradients, whose unscaled norm is given. Returns the rate.
  double Update(int64_t step, double gradient_norm, double loss_scale);
  // Exchanges the weights with their average.
  void SwapEma();

  // The live flat buffers, by kind.
  NamedTensors Buffers() const;
  // Names the slices of such buffers.
  checkpoint::Snapshot::Part Describe(const NamedTensors& buffers) const;

 private:
  std::string name_;
  checkpoint::NamedShapes shapes_;
  parallel::ShardedModule& module_;
  optim::AdamW adamw_;
  v1::Optimizer options_;
  int64_t total_steps_;
  v1::Ema ema_options_;
  at::Tensor ema_;
  int64_t updates_ = 0;
  int64_t first_step_ = 0;
};

}  // namespace vtrain::engine
