// Decides which clips are used, from the catalog and the seed alone.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "common/random_key.h"
#include "worker/data/catalog.h"

namespace vtrain::data {

struct Clip {
  int64_t video;  // Its place in the catalog.
  int64_t first_frame;

  auto operator<=>(const Clip&) const = default;
};

// An endless sequence of training clips. An epoch takes one from every video, in a random order.
// A run's whole position in its data is therefore one number. Thread-safe.
class Planner {
 public:
  Planner(const Catalog& catalog, int64_t clip_frames, RandomKey key);

  // Choice 0 is the planned clip; later choices stand in when those before cannot be decoded.
  Clip At(int64_t position, int choice = 0) const;

 private:
  int64_t VideoAt(int64_t position) const;

  const Catalog& catalog_;
  int64_t clip_frames_;
  RandomKey key_;
  mutable std::mutex mutex_;
  mutable std::map<int64_t, std::vector<int64_t>> recent_epochs_;
};

// At most `limit` clips that do not overlap, shared evenly among the videos and spread over each.
std::vector<Clip> PlanEvaluation(const Catalog& catalog, int64_t clip_frames, int64_t limit);

}  // namespace vtrain::data
