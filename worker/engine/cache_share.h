#pragma once

#include <cstdint>
#include <string>
#include <unordered_set>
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

struct SharedRow : data::Row {
  uint64_t clip = 0;  // Stands for its file, window and task.
};

// One rank's part of what the encoders must be run on, with nothing twice.
struct CacheShare {
  std::vector<SharedRow> clips;  // Those of a file are together.
  std::vector<SharedRow> captions;
  std::vector<SharedRow> frame_captions;  // Each has one.
  // Whole Parquet files, which it hashes for all the ranks that have rows of them.
  std::vector<std::string> tables;
  // Of its files' training clips: how many the steps take, and how many of them differ.
  int64_t taken = 0;
  int64_t distinct = 0;
};

// Walks the plan. A sample belongs to one rank, so that it is hashed once.
absl::StatusOr<CacheShare> ShareOfCache(const TrainingContext& context, const Inputs& inputs,
                                        const Remainder& remainder, const Cancelled& cancelled);

// One clip's place in the plan.
struct Place {
  int64_t position;
  int micro_batch;
  int number;
  uint64_t clip;  // SharedRow::clip of what fills it.
};

absl::StatusOr<std::vector<Place>> PlacesOf(const std::unordered_set<uint64_t>& clips,
                                            const v1::Train& train, const Remainder& remainder,
                                            const Cancelled& cancelled);

// Fills the places with their substitutes of this choice, and gives all of those, whoever's they
// are.
CacheShare Substitute(std::vector<Place>& places, int choice, const v1::Train& train,
                      const Inputs& inputs, const Remainder& remainder);

}  // namespace vtrain::engine
