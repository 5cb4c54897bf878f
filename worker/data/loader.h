#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/data/batch.h"
#include "worker/data/clip_reader.h"
#include "worker/data/planner.h"
#include "worker/data/prefetcher.h"

namespace vtrain::data {

struct LoaderOptions {
  int64_t position = 0;  // The planner's, at the first step to load.
  int64_t steps = 0;
  int64_t batch_size = 1;
  int64_t micro_batches = 1;
  int rank = 0;
  int ranks = 1;
  int threads = 1;
  bool pinned = false;
};

// Decodes one rank's micro-batches ahead of training: numbers rank, rank + ranks, ... of each step.
class Loader {
 public:
  struct Step {
    std::vector<Batch> batches;
    // "clip: problem" for each clip that another had to replace.
    std::vector<std::string> replaced;
  };

  Loader(const Planner& planner, ClipReader& reader, const LoaderOptions& options);

  absl::StatusOr<Step> Next();

 private:
  absl::StatusOr<Step> LoadBatch(int64_t index) const;

  const Planner& planner_;
  ClipReader& reader_;
  LoaderOptions options_;
  int64_t batches_per_step_;
  Prefetcher<absl::StatusOr<Step>> batches_;
};

}  // namespace vtrain::data
