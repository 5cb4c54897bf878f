#pragma once

#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/program/runner.h"
#include "worker/recipes/exported/scalars.h"

namespace vtrain::recipes::exported {

// Refuses an eval program that is not an export of the same module.
absl::Status CheckSameModule(const program::Graph& trained, const program::Graph& evaluated);

// Scores clips with the eval program, on the tensors that are being trained.
class Validation {
 public:
  // The program and the placement must outlive it. Errors start with the key at fault.
  static absl::StatusOr<Validation> Create(const v1::JobSpec& spec, const program::Program& program,
                                           const program::Placement& placement);

  const std::vector<engine::Score>& scores() const { return scores_; }
  engine::Evaluation Run(const program::Frame& inputs, const program::Settings& settings) const;

 private:
  Scalars scalars_;
  std::vector<engine::Score> scores_;
  std::optional<program::ValueId> sample_;
  std::optional<program::Runner> runner_;
};

}  // namespace vtrain::recipes::exported
