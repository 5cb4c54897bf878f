#pragma once

#include <map>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "worker/checkpoint/snapshot.h"
#include "worker/engine/recipe.h"
#include "worker/optim/adamw.h"
#include "worker/optim/loss_scale.h"
#include "worker/parallel/sharded_module.h"

namespace vtrain::engine {

// This rank's share of a part in training: weights, optimiser and moving average.
class PartState {
 public:
  using Numbers = std::map<std::string, double>;

  // `prefix` goes before the names of its metrics and counters. `train.steps` must be set.
  PartState(Part part, std::string prefix, parallel::ShardedModule& module, const v1::Train& train,
            v1::Ema ema);

  const std::string& name() const { return part_.name; }
  parallel::ShardedModule& module() const { return module_; }
  // The factor on the loss, and so on the gradients.
  double loss_scale() const { return loss_scale_ ? loss_scale_->value : 1; }
  const Numbers& running_means() const { return running_means_; }

  absl::Status LoadFixed(const Cancelled& cancelled);
  // Starts afresh, with random values for the parameters that `weights` lacks.
  void Initialize(const NamedTensors& weights, RandomKey key, int64_t step);
  // After Initialize, replaces some weights by a checkpoint's tensors of one kind. `stored_names`
  // says what the checkpoint calls each.
  absl::Status Overwrite(const checkpoint::Snapshot::Part& saved, const std::string& kind,
                         const std::map<std::string, std::string>& stored_names);
  // A part that has had no update keeps a new optimiser. One that was trained on other fixed
  // parameters is refused.
  absl::Status Restore(const checkpoint::Snapshot::Part& saved, const Numbers& counters);
  // What Restore needs besides the tensors.
  Numbers Counters() const;

  // Unscales, clips and applies the gradients, whose norm is given, and adds to the step's metrics.
  void Update(int64_t step, double scaled_norm, Numbers& metrics);
  // For a step that is skipped. Returns whether the loss scale may explain an overflow, if there
  // was one, and so has been lowered.
  bool Skip(bool overflowed, Numbers& metrics);
  // Exchanges the weights with their average.
  void SwapEma();

  // The live flat buffers, by kind.
  NamedTensors Buffers() const;
  // Names the slices of such buffers, and adds copies of the model's own, such as running means.
  checkpoint::Snapshot::Part Describe(const NamedTensors& buffers) const;

 private:
  nn::Buffers& ModelBuffers() const;

  Part part_;
  std::string prefix_;
  checkpoint::NamedShapes shapes_;
  parallel::ShardedModule& module_;
  optim::AdamW adamw_;
  int64_t total_steps_;
  std::optional<optim::LossScale> loss_scale_;
  Numbers running_means_;
  v1::Ema ema_options_;
  at::Tensor ema_;
  std::optional<double> fixed_fingerprint_;
  int64_t updates_ = 0;
  int64_t first_step_ = 0;
};

}  // namespace vtrain::engine
