// What rank 0 finds out in the run folder, and tells the other ranks. Both functions are
// collective.
#pragma once

#include <absl/status/statusor.h>

#include "worker/engine/job_data.h"
#include "worker/engine/trainer.h"

namespace vtrain::engine {

struct StartingPoint {
  int64_t attempt = 0;
  int64_t checkpoint_step = 0;
  Catalogs catalogs;
  v1::JobSpec pinned_spec;  // See PinSources. Set if there is no checkpoint.
};

absl::StatusOr<StartingPoint> AgreeOnStart(const TrainingContext& context);

// The step of the newest intact checkpoint, or 0.
absl::StatusOr<int64_t> AgreeOnCheckpoint(const TrainingContext& context);

}  // namespace vtrain::engine
