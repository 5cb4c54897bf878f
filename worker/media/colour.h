// What a decoded frame's samples mean.
#pragma once

#include <absl/status/statusor.h>

#include "worker/media/ffmpeg.h"
#include "worker/media/resampler.h"

namespace vtrain::media {

// Whether the frame is opaque, with a plane of plain integers for each component.
bool IsPlain(const AVFrame& frame);

// From a plain frame's components to RGB. A grey frame's one component stands for all three.
ColourMatrix ColoursOf(const AVFrame& frame);

// Makes other frames plain: packed pixels, palettes, and transparency, which is laid over white.
class Flattener {
 public:
  // The result lasts until the next call.
  absl::StatusOr<const AVFrame*> Flatten(const AVFrame& frame);

 private:
  Owned<SwsContext> converter_;
  Owned<AVFrame> flat_{av_frame_alloc()};
};

}  // namespace vtrain::media
