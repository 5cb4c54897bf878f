#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/bucket_config.h"
#include "common/random_key.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

// Only these go into buckets of 1 frame, and into no others.
inline bool IsStill(const Item& item) { return item.image || item.frames == 1; }

// A file may be scaled up a little.
inline int64_t FewestPixels(const spec::BucketResolution& resolution) {
  return (resolution.pixels * 4 + 4) / 5;
}

// The buckets of a `bucket_config`, and Open-Sora's way of choosing one for a file.
class BucketTable {
 public:
  struct Bucket {
    BatchShape shape;
    // The first bucket of its resolution and length. The others follow, and cost about the same.
    int32_t tier;
  };

  explicit BucketTable(std::vector<spec::BucketResolution> resolutions);

  const std::vector<spec::BucketResolution>& resolutions() const { return resolutions_; }
  // Those that take files.
  const std::vector<Bucket>& buckets() const { return buckets_; }

  // The bucket of an item that can fill `frames`, if one keeps it. Without a key, luck is on the
  // item's side: it gets the first bucket that could keep it.
  std::optional<int32_t> Choose(const Item& item, int64_t frames,
                                std::optional<RandomKey> key) const;

 private:
  std::optional<int32_t> ChooseAt(size_t resolution, const Item& item, int64_t frames,
                                  std::optional<RandomKey> key) const;

  std::vector<spec::BucketResolution> resolutions_;
  std::vector<std::vector<int32_t>> tiers_;  // By resolution and length.
  std::vector<Bucket> buckets_;
};

}  // namespace vtrain::dataset
