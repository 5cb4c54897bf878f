// Keyed draws. The standard library's differ from one implementation to the next.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "common/random_key.h"

namespace vtrain::dataset {

// A number in [0, 1).
inline double Uniform(RandomKey key) { return static_cast<double>(key.value() >> 11) * 0x1p-53; }

inline void Shuffle(std::span<int32_t> values, RandomKey key) {
  for (int64_t i = std::ssize(values) - 1; i > 0; --i) {
    std::swap(values[i], values[key.With(i).Below(i + 1)]);
  }
}

}  // namespace vtrain::dataset
