// The kinds of planner that Planner::Create chooses from and puts together.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "common/random_key.h"
#include "worker/dataset/plan/bucket_table.h"
#include "worker/dataset/plan/frame_sampler.h"
#include "worker/dataset/plan/planner.h"
#include "worker/dataset/plan/pool.h"

namespace vtrain::dataset {

// What each of them plans from.
struct Basis {
  std::span<const Item> items;
  std::vector<double> weights;  // By source.
  FrameSampler sampler;
  RandomKey key;
  int32_t micro_batches;
  std::vector<EpochSummary::Dropped> unusable;

  Pool PoolOf(std::vector<int32_t> members) const { return {std::move(members), items, weights}; }

  Clip Cut(int32_t item, const BatchShape& shape, RandomKey clip_key) const {
    return {item, sampler.Draw(items[item], shape.frames, shape.size, clip_key)};
  }
};

// By source.
std::vector<double> WeightsOf(const v1::Data& data);
absl::Status CheckEpochSize(std::span<const int32_t> usable, std::span<const Item> items,
                            std::span<const double> weights);

inline constexpr const char* kLightWeight = "its source's weight is below 1";

// In each, `usable` are places in the items, and not empty.

// One shape. The position counts clips, and a step may span the end of an epoch.
std::unique_ptr<Planner> PlanOneShape(Basis basis, std::vector<int32_t> usable, BatchShape shape);

// One of `shapes`, which are shortest first, in each step. The position counts steps.
std::unique_ptr<Planner> PlanLengths(Basis basis, const std::vector<int32_t>& usable,
                                     std::vector<BatchShape> shapes, v1::LengthOrder order);

// The same, in rounds of one step for each shape that some video fills.
std::unique_ptr<Planner> PlanRounds(Basis basis, const std::vector<int32_t>& usable,
                                    std::vector<BatchShape> shapes);

// The position holds an epoch and a step in it.
std::unique_ptr<Planner> PlanBuckets(Basis basis, std::vector<int32_t> usable, BucketTable table);

// Planners whose positions advance evenly.
struct Mixture {
  std::unique_ptr<Planner> clips;
  std::unique_ptr<Planner> images;  // Null if the data has none.
  std::unique_ptr<Planner> frames;  // Single frames of the videos, in the images' shape.
  double image_ratio;
};

// Puts steps of images between those of clips. The position counts steps.
std::unique_ptr<Planner> MixInImages(Mixture mixture);

// The work that a sample makes, in tokens. At Lance's width, attention is half of it at about this
// length.
inline double CostOfSample(int64_t tokens) {
  constexpr double kEvenLength = 16384;
  return static_cast<double>(tokens) * (1 + static_cast<double>(tokens) / kEvenLength);
}

// As Planner::Create, for a `unified` spec.
absl::StatusOr<std::unique_ptr<Planner>> PlanPacks(const v1::JobSpec& spec, const Catalog& catalog,
                                                   const CountTokens& count_tokens);

}  // namespace vtrain::dataset
