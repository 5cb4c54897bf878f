#pragma once

#include <absl/status/status.h>

#include "worker/engine/stepper.h"

namespace vtrain::engine {

// Compares checksums of the weights that several ranks hold, and names a rank that differs from the
// rest. Collective; the result is the same on every rank.
absl::Status CheckReplicas(Stepper& stepper, const parallel::Group& group);

}  // namespace vtrain::engine
