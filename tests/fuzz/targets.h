#pragma once

#include <string_view>

#include <absl/status/status.h>

namespace vtrain::fuzz {

// Feeds `input` to the parser that has a folder of this name in seeds/, and returns its verdict.
// Aborts if what the parser gives breaks a promise.
absl::Status Run(std::string_view target, std::string_view input);

}  // namespace vtrain::fuzz
