#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/random_key.h"
#include "worker/dataset/item.h"

namespace vtrain::dataset {

// Items from which every epoch takes the same number of clips, in proportion to their weights.
//
// The items lie end to end, each as long as its weight, and an epoch takes those under evenly
// spaced points. So a whole weight is met in every epoch, and a fraction as the points shift.
class Pool {
 public:
  // `members` are places in `items`, and not empty. `weights` are by source.
  Pool(std::vector<int32_t> members, std::span<const Item> items, std::span<const double> weights);

  const std::vector<int32_t>& members() const { return members_; }
  int64_t clips_per_epoch() const { return clips_per_epoch_; }

  // The item of each of the epoch's clips, not yet shuffled.
  std::vector<int32_t> Take(int64_t epoch) const;
  int32_t Any(RandomKey key) const;

 private:
  // Members of one weight.
  struct Run {
    double start;
    double weight;
    int64_t first;
    int64_t count;
  };

  int32_t Under(int64_t point, double shift) const;

  std::vector<int32_t> members_;
  std::vector<Run> runs_;
  int64_t clips_per_epoch_;
  double spacing_;
};

}  // namespace vtrain::dataset
