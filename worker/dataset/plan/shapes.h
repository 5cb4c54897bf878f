// The shapes of a resolved spec that has no buckets.
#pragma once

#include <vector>

#include "worker/dataset/plan/planner.h"

namespace vtrain::dataset {

// One for each length, shortest first.
std::vector<BatchShape> ClipShapes(const v1::Data& data);

// That of the micro-batches which `image_ratio` mixes in.
BatchShape ImageShape(const v1::Data& data);

}  // namespace vtrain::dataset
