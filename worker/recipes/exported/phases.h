#pragma once

#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/program/runner.h"
#include "worker/recipes/exported/parts.h"
#include "worker/recipes/exported/scalars.h"

namespace vtrain::recipes::exported {

// The share of the program that runs in order to train one part.
struct PartPhase {
  program::ValueId loss = 0;
  Scalars metrics;
  std::vector<const program::Stored*> buffers;  // Those that it updates.
  // What it takes over from the first phase, such as a generator's output.
  std::vector<program::ValueId> reused;
  std::optional<program::Runner> runner;
};

// One for each part. It updates that part's buffers. A metric or an assertion goes to the phase to
// which it adds the least work. Errors start with the key at fault.
absl::StatusOr<std::vector<PartPhase>> PlanPhases(const program::Program& program,
                                                  const program::Placement& placement,
                                                  const std::vector<PartSpec>& parts);

}  // namespace vtrain::recipes::exported
