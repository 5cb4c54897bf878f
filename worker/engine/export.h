// From a checkpoint, however it was sharded, to a model that other tools load.
#pragma once

#include <filesystem>
#include <string>

#include <absl/status/status.h>

#include "worker/checkpoint/snapshot.h"
#include "worker/engine/recipe.h"

namespace vtrain::engine {

// The kind of checkpoint tensors that holds these weights.
std::string KindOf(v1::Weights weights);

// `choice` is "live", "ema", or "" for what the spec says.
v1::Weights ExportedWeights(const v1::JobSpec& spec, std::string_view choice = "");

// The fixed parameters of a recipe's first part, if they are those that the checkpoint was trained
// on.
absl::StatusOr<NamedTensors> ReadFixedOf(const checkpoint::Snapshot& snapshot, const Part& part);

struct ExportOptions {
  std::filesystem::path checkpoint;
  v1::Weights weights;
  std::filesystem::path folder;
  // For a recipe that runs the model on some of its training clips.
  at::Device device;
  std::filesystem::path programs;  // The folder of vt-decoder.
  std::function<void(const std::string&)> notice;
};

// `spec` is that of the checkpoint's run.
absl::Status ExportCheckpoint(Recipe& recipe, const v1::JobSpec& spec, FileSystem& files,
                              const ExportOptions& options);

}  // namespace vtrain::engine
