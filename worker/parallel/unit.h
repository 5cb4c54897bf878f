#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"
#include "worker/parallel/group.h"

namespace vtrain::parallel {

// What is sharded, and over how many ranks. The presets are values of this.
struct ShardingOptions {
  // Consecutive ranks that share one copy of the master weights and the optimiser's state.
  int shard_ranks = 1;
  // A block's whole gradient exists only while the block runs backward.
  bool shard_gradients = false;
  // A block's whole parameters exist only while the block runs.
  bool shard_parameters = false;
  at::ScalarType compute_type = at::kFloat;
  at::ScalarType reduce_type = at::kFloat;
};

struct Mesh {
  Mesh(const Group& all, const ShardingOptions& sharding);

  int shard() const { return shards ? shards->rank() : 0; }

  ShardingOptions options;
  // Each is absent where the other is the whole group.
  std::optional<Group> shards, replicas;
};

// Parameters that travel together, as views of one flat buffer of which each rank owns an equal
// share.
class Unit {
 public:
  struct Slot {
    nn::NamedParameter named;
    int64_t offset;
  };

  Unit(const std::vector<nn::NamedParameter>& parameters, const Mesh& mesh, bool resident);
  Unit(const Unit&) = delete;
  Unit& operator=(const Unit&) = delete;

  const std::vector<Slot>& slots() const { return slots_; }
  int64_t share_size() const { return share_size_; }
  bool resident() const { return resident_; }
  bool trained() const { return trained_; }
  // Defined only while gathered.
  const at::Tensor& whole() const { return whole_; }

  // Gives the parameters their values. Both tensors are this rank's fp32 shares.
  void Bind(at::Tensor master, at::Tensor gradient);

  // These do nothing if there is nothing to do.
  void StartGather();
  void FinishGather();
  // Frees the whole parameters, unless they are resident.
  void Release();
  // The master weights have changed.
  void Invalidate();

  // `last` says that no more gradient will follow in this step.
  void StartReduce(bool last);
  void FinishReduce();
  void FinishReplicaSum();

  // Runs of its blocks whose backward pass is still to come.
  int64_t open_runs = 0;

 private:
  const at::Tensor& WholeGradient();
  void Allocate(size_t bytes) const;

  const Mesh& mesh_;
  std::vector<Slot> slots_;
  int64_t share_size_ = 0;
  bool resident_, trained_ = false, gathered_ = false, last_ = false;
  at::Tensor master_, gradient_, whole_, whole_gradient_;
  // What a collective is using, kept alive until it is waited for.
  at::Tensor gather_source_, reducing_;
  c10::intrusive_ptr<c10d::Work> gather_, reduce_, replica_sum_;
};

}  // namespace vtrain::parallel
