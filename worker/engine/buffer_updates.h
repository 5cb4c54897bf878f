#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "worker/engine/recipe.h"
#include "worker/parallel/group.h"

namespace vtrain::engine {

// What one step does to the parts' buffers. Every micro-batch starts from the same values, so the
// result does not depend on which rank runs which. A buffer of floats becomes the mean of what the
// micro-batches leave in it, and any other what the first one leaves.
class BufferUpdates {
 public:
  // Each micro-batch gives the same names, once each.
  void Add(int64_t micro_batch, const std::map<std::string, Loss::Buffer>& left);
  void SumOverRanks(const parallel::Group& group);
  // After that, and only for a step that is not skipped.
  void Apply(int64_t micro_batches) const;

 private:
  std::map<std::string, Loss::Buffer> sums_;
};

}  // namespace vtrain::engine
