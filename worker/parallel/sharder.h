#pragma once

#include <deque>
#include <map>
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
  Sharder(const Group& group, const ShardingOptions& options)
      : mesh_(group, options), device_(group.device()) {}
  Sharder(const Sharder&) = delete;
  Sharder& operator=(const Sharder&) = delete;

  const Mesh& mesh() const { return mesh_; }

  // The master weights and the fixed parameters start as zeros.
  ShardedModule& Place(nn::Module& module);

  // Modules run between these two calls. After End, no collective is in flight, gradients may be
  // read and master weights changed.
  void Begin();
  void End();

  // Adds to one module's gradients, on the calling thread. A unit's gradient is sent once it and
  // all after it are complete, so the order of collectives never depends on a rank's data.
  void Backward(const at::Tensor& loss, ShardedModule& trained, bool last_pass_of_step);

  // Takes part in the gathers that are still owed for `passes` runs of all the module's blocks, in
  // order and without gradients. What has run since Begin counts, even if a block threw. So a rank
  // whose work failed, or that has none, keeps in step with the others.
  void CompletePasses(const nn::Module& module, int64_t passes);

 private:
  // A unit, and the ones that forward and backward are expected to need next.
  struct Stop {
    Unit *unit, *next, *previous;
  };

  // A module's blocks, in order, and how many runs of them have ended since Begin.
  struct Route {
    std::vector<Stop> stops;
    int64_t runs = 0;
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
  std::map<const nn::Module*, Route> routes_;
  Unit* in_backward_ = nullptr;
  std::deque<std::pair<Unit*, bool>> unsent_;  // With `last_pass_of_step`.
  std::deque<Unit*> in_flight_;
};

}  // namespace vtrain::parallel
