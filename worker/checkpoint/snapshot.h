#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "worker/checkpoint/tensor_match.h"

namespace vtrain::checkpoint {

// The kind of a model's tensors that are not trained. They are whole, keep their own types, and
// belong with the weights and with their average alike.
constexpr const char* kBuffers = "buffers";

// All that training needs in order to go on exactly as if it had never stopped.
struct Snapshot {
  struct Part {
    int64_t updates = 0;
    NamedShapes shapes;
    // By kind, such as "weights"; then by a parameter's name, or by SliceName for a piece of it.
    std::map<std::string, NamedTensors> tensors;
    // The step after which its schedule began.
    int64_t first_step = 0;

    absl::Status CheckKind(const std::string& kind) const;
    // A tensor of a parameter's shape and type, without its values or its memory.
    at::Tensor Like(const std::string& name) const;
    // Fills the flat `to` with a parameter's elements from `begin` on, however they were sliced.
    absl::Status Read(const std::string& kind, const std::string& name, int64_t begin,
                      const at::Tensor& to) const;
    // Every parameter, whole.
    absl::StatusOr<NamedTensors> Assemble(const std::string& kind) const;
    // The same, with one tensor in memory at a time. The parameters that were sliced map a file,
    // which is written at `scratch` and has lost that name again on return.
    absl::StatusOr<NamedTensors> AssembleOnDisk(const std::string& kind, FileSystem& files,
                                                const std::filesystem::path& scratch) const;
  };

  int64_t step = 0;
  int64_t data_position = 0;
  // The engine's other numbers, such as the loss scale.
  std::map<std::string, double> counters;
  std::map<std::string, Part> parts;
  // Written beside the tensors, and not read back by Load.
  std::string spec_yaml;
  // JSON: what the planner of packs needs besides `data_position`. "" for other runs.
  std::string packing;
};

// Names the flat piece of a parameter that starts at element `begin`.
std::string SliceName(const std::string& name, int64_t begin);

}  // namespace vtrain::checkpoint
