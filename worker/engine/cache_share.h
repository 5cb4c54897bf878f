#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/data/row.h"
#include "worker/dataset/plan/planner.h"
#include "worker/engine/inputs.h"
#include "worker/engine/job_data.h"

namespace vtrain::engine {

// What a run has yet to train and evaluate on.
struct Remainder {
  const Catalogs& catalogs;
  const dataset::Planner& planner;
  int64_t position;
  int64_t steps;
};

// One rank's part of what the encoders must be run on, with nothing twice.
struct CacheShare {
  std::vector<data::Row> clips;  // Those of a file are together.
  std::vector<data::Row> captions;
  // Of its files' training clips: how many the steps take, and how many of them differ.
  int64_t taken = 0;
  int64_t distinct = 0;
};

// Walks the plan. A file belongs to one rank, so that it is hashed once.
absl::StatusOr<CacheShare> ShareOfCache(const TrainingContext& context, const Inputs& inputs,
                                        const Remainder& remainder, const Cancelled& cancelled);

}  // namespace vtrain::engine
