#pragma once

#include <deque>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/block.h"
#include "worker/parallel/sharded_module.h"

namespace vtrain::parallel {

// Places modules over a group, and decides when their parameters and gradients travel. With
// sharded parameters, every rank must run the same blocks in the same order. The modules must not
// run after the sharder is gone.
class Sharder {
 public:
  // What one backward pass does for one module.
  struct Target {
    ShardedModule* module;
    bool last_pass_of_step;
  };

  Sharder(const Group& group, const ShardingOptions& options)
      : mesh_(group, options), device_(group.device()) {}
  Sharder(const Sharder&) = delete;
  Sharder& operator=(const Sharder&) = delete;

  const Mesh& mesh() const { return mesh_; }

  // The master weights start as zeros.
  ShardedModule& Place(nn::Module& module);

  // Modules run between these two calls. After End, no collective is in flight, gradients may be
  // read and master weights changed.
  void Begin();
  void End();

  // Adds to the targets' gradients, on the calling thread. A unit's gradient is sent once it and
  // all after it are complete, so the order of collectives never depends on a rank's data.
  void Backward(const at::Tensor& loss, const std::vector<Target>& targets);

 private:
  // A unit, and the ones that forward and backward are expected to need next.
  struct Stop {
    Unit *unit, *next, *previous;
  };

  nn::Tensors RunBlock(const Stop& stop, const nn::Block::Function& inner,
                       const nn::Tensors& inputs);
  void EnterBackward(const Stop& stop);
  void LeaveBackward();
  void SendCompleteUnits();
  void FinishReductions();

  Mesh mesh_;
  at::Device device_;
  std::deque<ShardedModule> modules_;
  Unit* in_backward_ = nullptr;
  std::deque<std::pair<Unit*, bool>> unsent_;  // With Target::last_pass_of_step.
  std::deque<Unit*> in_flight_;
};

}  // namespace vtrain::parallel
