#pragma once

#include <memory>

#include <absl/status/status.h>

#include "worker/checkpoint/run_folder.h"
#include "worker/checkpoint/snapshot.h"
#include "worker/engine/batcher.h"
#include "worker/engine/encoder_fingerprints.h"
#include "worker/engine/starting_point.h"

namespace vtrain::engine {

// The checkpoint from which the run goes on, without its tensors; an empty one for a new run.
absl::StatusOr<checkpoint::Snapshot> Resumed(const checkpoint::RunFolder& run,
                                             const StartingPoint& start);

// One rank's means of making what its recipe needs.
class RunInputs {
 public:
  explicit RunInputs(const TrainingContext& context);

  // Lets the recipe fetch what its rows need. Call it first, even before planning.
  absl::Status Open();
  // Collective. Checks the samples and the encoders, fills the cache or else loads the encoders,
  // and gives the recipe its prompts. Call it before the model takes its memory.
  absl::Status Prepare(const StartingPoint& start, const dataset::Planner& planner,
                       int64_t total_steps);

  Batcher& batcher() { return batcher_; }
  // What checkpoints must keep.
  const EncoderFingerprints::Counters& counters() const { return fingerprints_.counters(); }

 private:
  const TrainingContext& context_;
  Inputs inputs_;
  EncoderSet encoders_;
  std::unique_ptr<InputCache> cache_;  // Null if the job has none.
  Batcher batcher_;
  EncoderFingerprints fingerprints_;
};

}  // namespace vtrain::engine
