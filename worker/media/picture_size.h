#pragma once

#include <absl/status/statusor.h>

#include "worker/media/frame_size.h"
#include "worker/media/input.h"

namespace vtrain::media {

// As it is shown. Most PNG files, which are slow to decode, are not decoded for it.
absl::StatusOr<FrameSize> PictureSize(Input image);

}  // namespace vtrain::media
