#pragma once

#include <string_view>

#include <absl/status/statusor.h>

#include "common/rational.h"

namespace vtrain {

// Reads "16", "12.5" or "24000/1001". Rounded NTSC rates, such as 23.976, mean the exact ones.
absl::StatusOr<Rational> ParseFrameRate(std::string_view text);

}  // namespace vtrain
