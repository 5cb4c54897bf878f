#pragma once

#include <deque>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"
#include "worker/parallel/flat_parameters.h"
#include "worker/parallel/group.h"

namespace vtrain::parallel {

// Places modules over a group and sums their gradients across it. Every rank holds whole modules
// (the `ddp` preset). The modules must not be trained after the sharder is gone.
class Sharder {
 public:
  // What one backward pass does for one module.
  struct Target {
    const FlatParameters* parameters;
    // This is the step's last pass for the module, so its gradients go to the other ranks.
    bool reduce;
  };

  explicit Sharder(Group group) : group_(std::move(group)) {}
  Sharder(const Sharder&) = delete;
  Sharder& operator=(const Sharder&) = delete;

  const FlatParameters& Place(nn::Module& module);

  // Adds to the targets' gradients, on the calling thread. A bucket is sent once it and all before
  // it are complete, so the order of collectives never depends on a rank's data.
  void Backward(const at::Tensor& loss, const std::vector<Target>& targets);
  // After this the reduced gradients may be read.
  void FinishReduction();

  // This rank's share of a module's gradients. The ranks' shares cover them exactly once.
  at::Tensor OwnedGradients(const FlatParameters& parameters) const;

 private:
  struct Bucket {
    const FlatParameters* owner;
    at::Tensor gradients;
    int64_t parameters = 0;
    int64_t awaited = 0;
  };

  void AddBucket(const FlatParameters& flat, size_t first_slot, size_t end_slot);
  void SendCompleteBuckets();

  Group group_;
  std::deque<FlatParameters> modules_;
  std::deque<Bucket> buckets_;
  std::deque<Bucket*> unsent_;
  std::vector<c10::intrusive_ptr<c10d::Work>> in_flight_;
};

}  // namespace vtrain::parallel
