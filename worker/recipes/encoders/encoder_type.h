#pragma once

#include "worker/engine/recipe.h"

namespace vtrain::recipes {

// The type in which text and image encoders run. It is never fp16, which the activations of T5 and
// of Qwen's vision tower overflow.
inline at::ScalarType EncoderType(v1::Precision precision) {
  return precision == v1::PRECISION_BF16 ? at::kBFloat16 : at::kFloat;
}

}  // namespace vtrain::recipes
