#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/input.h"

namespace vtrain::media {

// An image is a video of one frame.
absl::StatusOr<std::unique_ptr<Footage>> OpenVideo(Input input);

}  // namespace vtrain::media
