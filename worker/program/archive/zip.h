#pragma once

#include <map>
#include <string_view>

#include <absl/status/statusor.h>

namespace vtrain::program {

using Records = std::map<std::string_view, std::string_view, std::less<>>;

// Finds each file of an uncompressed zip archive within its bytes, without touching the contents.
// Names lose the one folder that PyTorch puts everything in.
absl::StatusOr<Records> ListRecords(std::string_view archive);

}  // namespace vtrain::program
