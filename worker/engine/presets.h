#pragma once

#include "worker/engine/recipe.h"
#include "worker/parallel/unit.h"

namespace vtrain::engine {

// What `train.parallel` and the precision keys mean for the sharder.
inline parallel::ShardingOptions ShardingOf(const v1::Train& train, int workers) {
  parallel::ShardingOptions options{.compute_type = ComputeType(train.precision()),
                                    .reduce_type = ComputeType(train.reduce_precision())};
  const v1::Parallel preset = train.parallel();
  options.shard_parameters = preset == v1::PARALLEL_FSDP || preset == v1::PARALLEL_HSDP;
  options.shard_gradients = options.shard_parameters || preset == v1::PARALLEL_ZERO2;
  if (options.shard_gradients || preset == v1::PARALLEL_ZERO1) options.shard_ranks = workers;
  if (preset == v1::PARALLEL_HSDP && workers > 2 && workers % 2 == 0) options.shard_ranks /= 2;
  if (train.has_shard_workers()) options.shard_ranks = train.shard_workers();
  return options;
}

}  // namespace vtrain::engine
