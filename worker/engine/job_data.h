// From a spec's `data` section to catalogs. Errors start with the key at fault.
#pragma once

#include <absl/status/statusor.h>

#include "worker/dataset/catalog.h"
#include "worker/engine/trainer.h"

namespace vtrain::engine {

// In the run folder.
inline constexpr const char* kTrainIndex = "index.json";

struct Catalogs {
  dataset::Catalog train;
  dataset::Catalog validation;
};

// Collective. A new run freezes the index of its training data in its folder; a resumed one keeps
// that, so that files added since cannot change what a step holds.
absl::StatusOr<Catalogs> PrepareCatalogs(const TrainingContext& context, bool resuming);

}  // namespace vtrain::engine
