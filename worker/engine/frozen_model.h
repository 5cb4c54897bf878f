#pragma once

#include <functional>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/checkpoint/safetensors.h"
#include "worker/nn/module.h"

namespace vtrain::engine {

using checkpoint::NamedTensors;

using Cancelled = std::function<bool()>;
// Errors start with the key at fault.
using ReadTensors = std::function<absl::StatusOr<NamedTensors>(const Cancelled& cancelled)>;

// A network that is only run. A rank holds all of it, and checkpoints leave it out.
struct FrozenModel {
  nn::Module* module;
  ReadTensors read;  // A tensor for each parameter.
  at::ScalarType type = at::kFloat;

  absl::Status Load(at::Device device, const Cancelled& cancelled) const;
  void Unload() const;
};

}  // namespace vtrain::engine
