#pragma once

#include <functional>

#include <absl/status/statusor.h>

#include "worker/media/ffmpeg.h"

namespace vtrain::media {

// Turns packets into frames, on one thread, and says which packet each frame came from.
class FrameDecoder {
 public:
  using Sink = std::function<absl::Status(int packet_number, AVFrame& frame)>;

  // `reordering`: how many frames must be held back to give them out in the order of display.
  static absl::StatusOr<FrameDecoder> Open(const AVStream& stream, int reordering);

  // Passes on the frames that are ready. One that is not `wanted` may be left undecoded, if no
  // other frame refers to it.
  absl::Status Decode(AVPacket& packet, int number, bool wanted, const Sink& sink);
  // Passes on the frames that were held back. Nothing can be decoded afterwards.
  absl::Status Finish(const Sink& sink);
  // Whether the stream has said, so far, that frames may be stored out of the order of display.
  bool reorders() const { return codec_->has_b_frames > 0; }

 private:
  absl::Status Send(const AVPacket* packet, const Sink& sink);

  Owned<AVCodecContext> codec_;
  Owned<AVFrame> frame_{av_frame_alloc()};
};

}  // namespace vtrain::media
