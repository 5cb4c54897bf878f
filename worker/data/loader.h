#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "worker/data/bad_files.h"
#include "worker/data/batch.h"
#include "worker/data/clip_reader.h"
#include "worker/data/prefetcher.h"
#include "worker/data/row.h"

namespace vtrain::data {

// Stands for one place in one micro-batch of the step at `position`, whichever clip fills it.
inline RandomKey KeyOfPlace(int64_t position, int micro_batch, int place) {
  return RandomKey(position).With(micro_batch).With(place);
}

struct LoaderOptions {
  int64_t position = 0;  // The planner's, at the first step to load.
  int64_t steps = 0;
  int micro_batches = 1;
  int rank = 0;
  int ranks = 1;
  PrefetchOptions prefetch;  // Its items are micro-batches.
  bool pinned = false;
  // If set, it is called on the loader's threads for each clip that is tried, with KeyOfPlace. Only
  // what a row needs is decoded; other clips' places in `video` are undefined.
  std::function<Row(const dataset::Clip&, RandomKey)> begin_row;
  // A micro-batch's clips differ in shape. It then has only its rows, and no `video`.
  bool packs = false;
};

// Decodes one rank's micro-batches ahead of training: numbers rank, rank + ranks, ... of each step.
class Loader {
 public:
  struct Replacement {
    std::string text;  // "clip: problem".
    bool quarantined;  // No clip of its file will be tried again.
  };
  struct Step {
    std::vector<Batch> batches;
    std::vector<std::vector<Row>> rows;  // Of each batch, if there is `begin_row`.
    std::vector<Replacement> replaced;
  };

  Loader(const dataset::Planner& planner, ClipReader& reader, BadFiles& bad_files,
         const LoaderOptions& options);

  absl::StatusOr<Step> Next();

 private:
  int64_t PositionOf(int64_t step);
  absl::StatusOr<Step> LoadBatch(int64_t index);
  // False if another clip has to stand in.
  absl::StatusOr<bool> Try(const dataset::Clip& clip, RandomKey key, const at::Tensor& rgb,
                           Step& step);

  const dataset::Planner& planner_;
  ClipReader& reader_;
  BadFiles& bad_files_;
  LoaderOptions options_;
  int64_t batches_per_step_;
  std::mutex mutex_;
  std::map<int64_t, int64_t> positions_;  // Of the steps under way, which count from 0.
  Prefetcher<absl::StatusOr<Step>> batches_;
};

}  // namespace vtrain::data
