// Where a run without a checkpoint of its own starts: random weights, the recipe's trained ones,
// `init_from` and `resume_from`, each laid over those before.
#pragma once

#include <absl/status/statusor.h>

#include "worker/checkpoint/snapshot.h"
#include "worker/engine/recipe.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {

// Verifies the checkpoints that the spec starts from, and names each by its own folder. A run that
// is still training would otherwise give each reader another.
absl::StatusOr<v1::JobSpec> PinSources(v1::JobSpec spec);

// Finds what LoadInitialState would refuse in `init_from` and `resume_from`.
absl::Status CheckSources(const v1::JobSpec& spec, Recipe& recipe);

// Sets the stepper's state from a pinned spec. Of the result, only the step, data position and
// counters are set.
absl::StatusOr<checkpoint::Snapshot> LoadInitialState(const v1::JobSpec& spec, Recipe& recipe,
                                                      Stepper& stepper,
                                                      const Recipe::Cancelled& cancelled);

}  // namespace vtrain::engine
