#pragma once

#include <cstdint>
#include <vector>

#include "common/random_key.h"
#include "worker/dataset/plan/planners.h"

namespace vtrain::dataset {

// Videos by the longest of some shapes that they fill.
class LengthGroups {
 public:
  struct Group {
    Pool pool;
    uint16_t longest;  // A place in the shapes.
  };

  // `shapes` are shortest first, and each of `usable` fills the first.
  LengthGroups(const Basis& basis, const std::vector<int32_t>& usable,
               const std::vector<BatchShape>& shapes);

  // Shortest first. None is empty.
  const std::vector<Group>& all() const { return groups_; }
  // How many of the shapes some video fills.
  int64_t filled() const { return groups_.back().longest + 1; }
  // By weight, from all the videos that are long enough.
  int32_t AnyThatFills(uint16_t shape, RandomKey key) const;

 private:
  std::vector<Group> groups_;
};

}  // namespace vtrain::dataset
