#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"

namespace vtrain::media {

// A Location of kind kStrip. It is damaged unless its parts have a likely shape.
absl::StatusOr<std::unique_ptr<Footage>> OpenStrip(const Location& location);

}  // namespace vtrain::media
