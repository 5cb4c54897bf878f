#pragma once

#include <functional>
#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/input.h"
#include "worker/media/view.h"

namespace vtrain::media {

// An image is a video of one frame.
absl::StatusOr<std::unique_ptr<Footage>> OpenVideo(Input input);

// Decodes the input's first frame, which lasts as long as the call of `use`.
using PictureSink = std::function<absl::Status(const AVFrame& frame, const View& view)>;
absl::Status ReadPicture(Input input, const PictureSink& use);

}  // namespace vtrain::media
