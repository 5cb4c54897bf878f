#include "worker/dataset/plan/bucket_table.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/container/inlined_vector.h>
#include <absl/strings/str_cat.h>

#include "worker/dataset/plan/draws.h"

namespace vtrain::dataset {
namespace {

// How far the nearest of the ratios is from the item's, and which one it is.
std::pair<double, int32_t> NearestAspect(const std::vector<spec::Aspect>& aspects,
                                         const Item& item) {
  const double ratio = static_cast<double>(item.height) / item.width;
  const auto distance = [&](const spec::Aspect& aspect) { return std::abs(aspect.ratio - ratio); };
  const auto nearest = std::ranges::min_element(aspects, {}, distance);
  return {distance(*nearest), nearest - aspects.begin()};
}

}  // namespace

BucketTable::BucketTable(std::vector<spec::BucketResolution> resolutions)
    : resolutions_(std::move(resolutions)) {
  for (const spec::BucketResolution& resolution : resolutions_) {
    std::vector<int32_t>& tiers = tiers_.emplace_back();
    for (const spec::BucketLength& length : resolution.lengths) {
      tiers.push_back(static_cast<int32_t>(buckets_.size()));
      if (!length.takes_files()) continue;
      for (const spec::Aspect& aspect : resolution.aspects) {
        const BatchShape shape{
            .name = absl::StrCat(resolution.name, " ", aspect.name, " x ", length.frames),
            .clips = length.batch_size,
            .frames = length.frames,
            .size = {aspect.height, aspect.width}};
        buckets_.push_back({shape, tiers.back()});
      }
    }
  }
}

std::optional<int32_t> BucketTable::Choose(const Item& item, int64_t frames,
                                           std::optional<RandomKey> key) const {
  // Resolutions of one size, such as 256px_ar1:1 and 256px_ar16:9, are tried nearest ratio first.
  absl::InlinedVector<size_t, 8> peers;
  for (size_t i = 0; i < resolutions_.size(); ++i) {
    if (int64_t{item.height} * item.width < FewestPixels(resolutions_[i])) continue;
    peers.push_back(i);
    if (i + 1 < resolutions_.size() && resolutions_[i + 1].pixels == resolutions_[i].pixels)
      continue;
    std::ranges::sort(peers, {}, [&](size_t peer) {
      return std::pair(NearestAspect(resolutions_[peer].aspects, item).first, peer);
    });
    for (const size_t peer : peers) {
      if (const auto bucket = ChooseAt(peer, item, frames, key)) return bucket;
    }
    peers.clear();
  }
  return std::nullopt;
}

std::optional<int32_t> BucketTable::ChooseAt(size_t resolution, const Item& item, int64_t frames,
                                             std::optional<RandomKey> key) const {
  const std::vector<spec::BucketLength>& lengths = resolutions_[resolution].lengths;
  for (size_t i = 0; i < lengths.size(); ++i) {
    const spec::BucketLength& length = lengths[i];
    if (length.frames > frames || (length.frames == 1) != IsStill(item)) continue;
    bool skipped = length.skip > 0 && !length.takes_files();
    bool kept = length.takes_files();
    if (key) {
      const RandomKey here = key->With(resolution).With(length.frames);
      skipped = Uniform(here) < length.skip;
      kept = Uniform(here.With(0)) < length.keep;
    }
    if (skipped) continue;
    if (!kept) break;
    return tiers_[resolution][i] + NearestAspect(resolutions_[resolution].aspects, item).second;
  }
  return std::nullopt;
}

}  // namespace vtrain::dataset
