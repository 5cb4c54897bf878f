#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"
#include "worker/parallel/flat_parameters.h"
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

  ShardingOptions options;
  // Each is absent where the other is the whole group.
  std::optional<Group> shards, replicas;
};

// Parameters that travel together, and their gradients. Each rank owns an equal share of the
// learned ones. The fixed ones are sharded only if the unit is not resident, and so never exist
// twice.
class Unit {
 public:
  Unit(const std::vector<nn::NamedParameter>& parameters, const Mesh& mesh, bool resident);

  // All that are not fixed, though some may be frozen.
  const FlatParameters& learned() const { return learned_; }
  const FlatParameters& fixed() const { return fixed_; }
  bool resident() const { return resident_; }
  bool trained() const { return trained_; }

  // Gives the parameters their values, from this rank's shares. The first two are fp32.
  void Bind(at::Tensor master, at::Tensor gradient, at::Tensor fixed);

  // These do nothing if there is nothing to do.
  void StartGather();
  void FinishGather();
  // Frees the whole parameters, unless they are resident.
  void Release();
  // The master weights have changed.
  void Invalidate() { learned_.Invalidate(); }

  // `last` says that no more gradient will follow in this step.
  void StartReduce(bool last);
  void FinishReduce();
  void FinishReplicaSum();

  // Runs of its blocks whose backward pass is still to come.
  int64_t open_runs = 0;

 private:
  const at::Tensor& WholeGradient();

  const Mesh& mesh_;
  FlatParameters learned_, fixed_;
  bool resident_, trained_ = false, last_ = false;
  at::Tensor gradient_, whole_gradient_;
  // What a collective is using, kept alive until it is waited for.
  at::Tensor reducing_;
  c10::intrusive_ptr<c10d::Work> reduce_, replica_sum_;
};

}  // namespace vtrain::parallel
