#include "worker/engine/frozen_model.h"

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::engine {

absl::Status FrozenModel::Load(at::Device device, const Cancelled& cancelled) const {
  VT_ASSIGN_OR_RETURN(const NamedTensors weights, read(cancelled));
  for (const nn::NamedParameter& named : module->Parameters()) {
    // A copy, so that training does not depend on a mapped file.
    named.parameter->value = at::empty(named.parameter->shape, at::device(device).dtype(type))
                                 .copy_(weights.at(named.name));
    progress::Tick();
  }
  return absl::OkStatus();
}

void FrozenModel::Unload() const {
  for (const nn::NamedParameter& named : module->Parameters()) named.parameter->value.reset();
}

}  // namespace vtrain::engine
