#pragma once

#include "worker/checkpoint/safetensors.h"

namespace vtrain::engine {

// A whole number that tells one set of trained weights from another. It reads only a few pages of
// each tensor, so it is no checksum. Checkpoints rely on its exact formula.
double Fingerprint(const checkpoint::NamedTensors& weights);

}  // namespace vtrain::engine
