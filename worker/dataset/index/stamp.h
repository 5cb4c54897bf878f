#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "worker/media/media.h"

namespace vtrain::dataset {

// A hash of the size and modification time of the location's file, or of all that is in a folder
// of frames and of its annotations. It opens no file, but fails wherever this process may not read
// the location. Errors say what is wrong with it.
absl::StatusOr<uint64_t> StampOf(const media::Location& location);

}  // namespace vtrain::dataset
