#pragma once

#include <string>

#include <absl/status/status.h>

#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/recipe.h"
#include "worker/optim/adamw.h"
#include "worker/optim/schedule.h"
#include "worker/parallel/flat_parameters.h"

namespace vtrain::engine {

// A part in training: its parameters, and its optimiser's state.
class PartState {
 public:
  PartState(const Part& part, const parallel::FlatParameters& parameters, int64_t total_steps);

  const std::string& name() const { return name_; }
  const parallel::FlatParameters& parameters() const { return parameters_; }

  // Clips the gradients, whose norm is given, and applies them. Returns the learning rate.
  double Update(double gradient_norm);

  // Views of the live tensors.
  checkpoint::Snapshot::Part Snapshot() const;
  absl::Status Restore(const checkpoint::Snapshot::Part& saved);

 private:
  std::string name_;
  const parallel::FlatParameters& parameters_;
  optim::AdamW adamw_;
  optim::Schedule schedule_;
  double clip_norm_;
  int64_t updates_ = 0;
};

}  // namespace vtrain::engine
