// DisCo's weights: from a pipeline and a checkpoint, and back into a file that its script loads.
#pragma once

#include <filesystem>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/recipes/disco/networks.h"

namespace vtrain::recipes::disco {

class Weights {
 public:
  // Both must outlive it.
  Weights(const v1::JobSpec& spec, Networks& networks) : spec_(spec), networks_(networks) {}

  // See Recipe::CheckWeights.
  absl::Status Check() const;
  // All the model's own tensors before training: the checkpoint's, and the pipeline's for the rest.
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled) const;
  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) const;

 private:
  const v1::Diffusion& options() const { return spec_.diffusion(); }
  absl::StatusOr<engine::NamedTensors> ReadUnet(const engine::Cancelled& cancelled) const;
  // Under this model's names. A file of an earlier stage lacks the layers that this one adds.
  absl::StatusOr<engine::NamedTensors> ReadCheckpoint(const engine::Cancelled& cancelled) const;
  // Under the names that a checkpoint has for them.
  absl::StatusOr<engine::NamedTensors> ReadEncoders() const;
  absl::Status WriteCheckpoint(FileSystem& files, const std::filesystem::path& folder,
                               const checkpoint::LazyTensors& model,
                               const engine::ExportInputs& inputs) const;

  const v1::JobSpec& spec_;
  Networks& networks_;
};

}  // namespace vtrain::recipes::disco
