#pragma once

#include <cstdint>

namespace vtrain::kernels {

enum class Activation : uint8_t { kSilu, kGelu, kTanhGelu };

}  // namespace vtrain::kernels
