#pragma once

#include <optional>

#include "worker/media/ffmpeg.h"
#include "worker/media/frame_size.h"

namespace vtrain::media {

// How a player lays out a decoded frame: it crops, widens, transposes and flips, in that order.
struct View {
  int left = 0, top = 0, width = 0, height = 0;
  double pixel_aspect = 1;
  bool transpose = false, flip_x = false, flip_y = false;
  int stretched_width = 0, stretched_height = 0;  // If set, it is shown at this size.

  FrameSize ShownSize() const;
  // One of `count` equal parts, from the left as it is shown. Nothing if its pixels do not divide.
  std::optional<View> Part(int number, int count) const;
  bool operator==(const View&) const = default;
};

// An `image` may be turned by its own EXIF data, a video only by its container.
View ViewOf(AVStream& stream, AVFrame& frame, bool image);

}  // namespace vtrain::media
