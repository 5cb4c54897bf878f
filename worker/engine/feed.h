#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/data/loader.h"
#include "worker/engine/trainer.h"

namespace vtrain::engine {

data::ClipShape ShapeOf(const v1::Clip& clip);

// One rank's training data, step by step, from any position.
class Feed {
 public:
  Feed(const TrainingContext& context, const data::Catalog& catalog);

  int64_t clips_per_step() const;
  // Of the step that Next will load.
  int64_t position() const { return position_; }
  // What is left of `data.cache_megabytes`.
  int64_t spare_cache_bytes() const;

  void Seek(int64_t position, int64_t steps_to_come);
  absl::StatusOr<std::vector<data::Batch>> Next();
  // Names the first few planned clips of these micro-batches of the step loaded last.
  std::string Describe(const std::vector<int64_t>& micro_batches) const;

 private:
  const TrainingContext& context_;
  data::Planner planner_;
  data::ClipReader reader_;
  std::optional<data::Loader> loader_;
  int64_t position_ = 0;
  int64_t replaced_clips_ = 0;
};

}  // namespace vtrain::engine
