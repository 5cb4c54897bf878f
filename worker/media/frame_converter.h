#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "worker/media/ffmpeg.h"
#include "worker/media/frame_size.h"

namespace vtrain::media {

// Turns decoded frames into RGB as a player shows them (colour matrix and range, pixel aspect,
// rotation), scaled to cover `size` and cropped at the centre.
class FrameConverter {
 public:
  FrameConverter(AVStream& stream, FrameSize size);

  absl::Status Convert(AVFrame& frame, uint8_t* rgb);

 private:
  absl::Status Scale(AVFrame& frame);

  AVStream& stream_;
  FrameSize size_;
  // To display a frame: transpose, then flip.
  bool transpose_ = false, flip_x_ = false, flip_y_ = false;
  Owned<SwsContext> scaler_;
  Owned<AVFrame> scaled_{av_frame_alloc()};
};

}  // namespace vtrain::media
