#pragma once

#include "worker/checkpoint/safetensors.h"

namespace vtrain::engine {

// The counter in which a checkpoint keeps that of a part's fixed parameters.
inline constexpr const char* kFixedFingerprint = "fixed_fingerprint";

// A whole number that tells one set of trained weights from another. It reads only a few pages of
// each tensor, so it is no checksum. Checkpoints rely on its exact formula.
double Fingerprint(const checkpoint::NamedTensors& weights);

}  // namespace vtrain::engine
