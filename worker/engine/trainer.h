// The one training loop.
#pragma once

#include <absl/status/status.h>

#include "common/cancellation.h"
#include "common/subprocess.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/engine/recipe.h"
#include "worker/parallel/group.h"
#include "worker/report/event_sink.h"

namespace vtrain::engine {

struct TrainingContext {
  const v1::JobSpec& spec;
  Recipe& recipe;
  const parallel::Group& group;
  // Rank 0 alone commits to the run folder; the others pass null, and only stage their shards.
  const checkpoint::Attempt* attempt;
  FileSystem& files;
  report::EventSink& events;
  // Telling one rank is enough: all stop after the same step.
  Recipe::Cancelled stop_requested;
  // True once for each request. Only rank 0 is asked.
  std::function<bool()> take_save_request = Never;
  // The folder of vt-data and vt-decoder.
  std::filesystem::path programs = SiblingProgram("").parent_path();
};

// Trains from the newest intact checkpoint to the end, and exports the model. A run that was asked
// to stop returns CANCELLED, once its work is saved.
absl::Status Train(const TrainingContext& context);

}  // namespace vtrain::engine
