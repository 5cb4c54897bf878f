#include "worker/dataset/plan/pool.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "worker/dataset/plan/draws.h"

namespace vtrain::dataset {

Pool::Pool(std::vector<int32_t> members, std::span<const Item> items,
           std::span<const double> weights)
    : members_(std::move(members)) {
  const auto weight_of = [&](int32_t member) { return weights[items[member].source]; };
  if (!std::ranges::is_sorted(members_, {}, weight_of)) {
    std::ranges::stable_sort(members_, {}, weight_of);
  }
  double total = 0;
  for (auto first = members_.begin(); first != members_.end();) {
    const double weight = weight_of(*first);
    const auto last = std::ranges::upper_bound(first, members_.end(), weight, {}, weight_of);
    runs_.push_back({total, weight, first - members_.begin(), last - first});
    total += weight * static_cast<double>(last - first);
    first = last;
  }
  // The margin is for sums such as 30 * 0.1, which come out just above a whole number.
  clips_per_epoch_ = std::max<int64_t>(1, static_cast<int64_t>(std::ceil(total - 1e-6)));
  spacing_ = total / static_cast<double>(clips_per_epoch_);
}

std::vector<int32_t> Pool::Take(int64_t epoch) const {
  // Multiples of the golden ratio spread evenly, so that no item waits long for its turn.
  const double shift = std::fmod(static_cast<double>(epoch) * std::numbers::phi + 0.5, 1);
  std::vector<int32_t> taken(clips_per_epoch_);
  for (int64_t point = 0; point < clips_per_epoch_; ++point) taken[point] = Under(point, shift);
  return taken;
}

int32_t Pool::Any(RandomKey key) const {
  return Under(key.Below(clips_per_epoch_), Uniform(key.With("shift")));
}

int32_t Pool::Under(int64_t point, double shift) const {
  // Keeps clear of the items' ends, where rounding could pick a neighbour.
  const double at = (static_cast<double>(point) + std::clamp(shift, 1e-5, 1 - 1e-5)) * spacing_;
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, at, {}, &Run::start));
  const auto offset = static_cast<int64_t>((at - run.start) / run.weight);
  return members_[run.first + std::min(offset, run.count - 1)];
}

}  // namespace vtrain::dataset
