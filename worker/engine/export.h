// From a checkpoint, however it was sharded, to a model that other tools load.
#pragma once

#include <filesystem>
#include <string>

#include <absl/status/status.h>

#include "worker/engine/recipe.h"

namespace vtrain::engine {

// The kind of checkpoint tensors that holds these weights.
std::string KindOf(v1::Weights weights);

v1::Weights ExportedWeights(const v1::JobSpec& spec);

absl::Status ExportCheckpoint(Recipe& recipe, const std::filesystem::path& checkpoint,
                              v1::Weights weights, FileSystem& files,
                              const std::filesystem::path& folder);

}  // namespace vtrain::engine
