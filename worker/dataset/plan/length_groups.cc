#include "worker/dataset/plan/length_groups.h"

#include <algorithm>
#include <utility>

namespace vtrain::dataset {

LengthGroups::LengthGroups(const Basis& basis, const std::vector<int32_t>& usable,
                           const std::vector<BatchShape>& shapes) {
  std::vector<std::vector<int32_t>> members(shapes.size());
  for (const int32_t item : usable) {
    const int64_t frames = basis.sampler.LongestClip(basis.items[item]);
    const auto too_long = std::ranges::upper_bound(shapes, frames, {}, &BatchShape::frames);
    members[too_long - shapes.begin() - 1].push_back(item);
  }
  for (size_t longest = 0; longest < members.size(); ++longest) {
    if (members[longest].empty()) continue;
    groups_.push_back({basis.PoolOf(std::move(members[longest])), static_cast<uint16_t>(longest)});
  }
}

int32_t LengthGroups::AnyThatFills(uint16_t shape, RandomKey key) const {
  const auto first = std::ranges::lower_bound(groups_, shape, {}, &Group::longest);
  int64_t clips = 0;
  for (auto group = first; group != groups_.end(); ++group) clips += group->pool.clips_per_epoch();
  auto group = first;
  for (int64_t left = key.With("group").Below(clips); left >= group->pool.clips_per_epoch();) {
    left -= group++->pool.clips_per_epoch();
  }
  return group->pool.Any(key.With("video"));
}

}  // namespace vtrain::dataset
