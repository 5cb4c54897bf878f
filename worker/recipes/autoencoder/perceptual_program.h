#pragma once

#include <memory>
#include <utility>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/program/frozen_program.h"
#include "worker/recipes/autoencoder/perceptual.h"

namespace vtrain::recipes::autoencoder {

// `loss.perceptual_program`, in the place of LPIPS. Errors start with that key.
class PerceptualProgram {
 public:
  // Refuses a program that cannot take the frames of each of the job's micro-batches.
  static absl::StatusOr<PerceptualProgram> Load(const v1::JobSpec& spec);

  engine::FrozenModel Model() const;
  // It must outlive the result.
  FrameDistance Distance(at::ScalarType type) const;

 private:
  explicit PerceptualProgram(std::unique_ptr<program::FrozenProgram> network)
      : network_(std::move(network)) {}

  std::unique_ptr<program::FrozenProgram> network_;
};

}  // namespace vtrain::recipes::autoencoder
