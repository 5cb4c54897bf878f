#pragma once

#include <string>
#include <string_view>

#include <absl/strings/ascii.h>

#include "common/text.h"

namespace vtrain::server {

// What a process said last.
inline std::string LastLine(std::string_view output) {
  constexpr size_t kLongest = 2000;
  const std::string_view text = absl::StripAsciiWhitespace(output);
  const std::string_view line = text.substr(text.rfind('\n') + 1, kLongest);
  return line.starts_with("[Gloo] Rank") ? "" : ValidUtf8(line);  // Its greeting explains nothing.
}

}  // namespace vtrain::server
