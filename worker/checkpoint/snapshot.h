#pragma once

#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "worker/checkpoint/tensor_match.h"

namespace vtrain::checkpoint {

// All that training needs in order to go on exactly as if it had never stopped.
struct Snapshot {
  struct Part {
    int64_t updates = 0;
    NamedShapes shapes;
    // By kind, such as "weights"; then by a parameter's name, or by SliceName for a piece of it.
    std::map<std::string, NamedTensors> tensors;
    // The step after which its schedule began.
    int64_t first_step = 0;

    // Fills the flat `to` with a parameter's elements from `begin` on, however they were sliced.
    absl::Status Read(const std::string& kind, const std::string& name, int64_t begin,
                      const at::Tensor& to) const;
    // Every parameter, whole.
    absl::StatusOr<NamedTensors> Assemble(const std::string& kind) const;
  };

  int64_t step = 0;
  int64_t data_position = 0;
  // The engine's other numbers, such as the loss scale.
  std::map<std::string, double> counters;
  std::map<std::string, Part> parts;
  // Written beside the tensors, and not read back by Load.
  std::string spec_yaml;
};

// Names the flat piece of a parameter that starts at element `begin`.
std::string SliceName(const std::string& name, int64_t begin);

}  // namespace vtrain::checkpoint
