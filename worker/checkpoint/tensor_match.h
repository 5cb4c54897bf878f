#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

using NamedShapes = std::map<std::string, std::vector<int64_t>>;

// Lists what is missing, extra or misshapen. `may_lack` holds shell patterns, each of which must
// match a wanted name.
absl::Status CheckMatch(const NamedTensors& found, const NamedShapes& wanted,
                        const std::vector<std::string>& may_lack = {});

}  // namespace vtrain::checkpoint
