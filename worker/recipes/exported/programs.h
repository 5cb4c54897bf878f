#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "worker/program/program.h"
#include "worker/recipes/encoders/encoders.h"
#include "worker/recipes/exported/bindings.h"

namespace vtrain::recipes::exported {

// A job's programs, known to take every batch that the job can give them.
struct Programs {
  struct Bound {
    std::unique_ptr<program::Program> program;
    std::optional<Bindings> inputs;
  };

  // As recipes::Create.
  static absl::StatusOr<Programs> Load(v1::JobSpec& spec, const v1::JobSpec* resumed);

  Bound training;
  Bound evaluation;                    // Empty if the job has none.
  std::unique_ptr<Encoders> encoders;  // Likewise.
  engine::Inputs needs;
};

}  // namespace vtrain::recipes::exported
