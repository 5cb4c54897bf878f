#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "worker/dataset/plan/bucket_table.h"
#include "worker/dataset/plan/frame_sampler.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

// Tells the items from which a resolved spec can take a clip, and why it cannot from the others.
class Sifter {
 public:
  struct Result {
    std::vector<int32_t> usable;
    std::vector<EpochSummary::Dropped> dropped;  // The most common reason first.
  };

  // `validation` asks about `data.clip`.
  Sifter(const v1::Data& data, bool validation);

  // "" for a usable item.
  std::string WhyUnusable(const Item& item) const;
  Result Sift(std::span<const Item> items) const;

 private:
  enum class Cause : uint8_t { kTooShort, kTooSmall, kImage, kVideo, kNeverKept };
  // Items are counted together if they differ only in how much they have.
  struct Obstacle {
    Cause cause;
    int64_t has = 0;
    int64_t needs = 0;
    int32_t stride = 1;
  };

  std::optional<Obstacle> Examine(const Item& item) const;
  Obstacle WhyInNoBucket(const Item& item) const;
  Obstacle TooShort(const Item& item, int64_t clip_frames) const;
  std::string Describe(const Obstacle& obstacle, int64_t has_at_most) const;

  FrameSampler sampler_;
  std::optional<BucketTable> buckets_;
  int32_t shortest_clip_ = 0;
  bool mixes_images_;
};

// Counts one more file.
void AddFile(EpochSummary::Dropped& dropped, int64_t item);

// Adds the items that are `offered` but not `taken`, if any, as dropped by chance.
void AddUnlucky(EpochSummary& summary, std::string reason, std::span<const int32_t> offered,
                std::span<const int32_t> taken);

}  // namespace vtrain::dataset
