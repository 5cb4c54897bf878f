#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "worker/media/frame_size.h"

namespace vtrain::media {

// Writes frames of an even height and width as H.264, or as MPEG-4 where FFmpeg lacks x264.
class Mp4Writer {
 public:
  static absl::StatusOr<std::unique_ptr<Mp4Writer>> Create(const std::filesystem::path& path,
                                                           FrameSize size, double fps);
  virtual ~Mp4Writer() = default;

  // rgb: [height, width, 3].
  virtual absl::Status Append(const uint8_t* rgb) = 0;
  // Until then, the file does not play.
  virtual absl::Status Finish() = 0;
};

// rgb: [frames, height, width, 3].
absl::Status WriteMp4(const std::filesystem::path& path, const uint8_t* rgb, int64_t frames,
                      FrameSize size, double fps);

absl::StatusOr<std::string> EncodePng(const uint8_t* rgb, FrameSize size);

// It loops, and is scaled to `shown`. rgb: [frames, height, width, 3].
absl::StatusOr<std::string> EncodeGif(const uint8_t* rgb, int64_t frames, FrameSize size,
                                      FrameSize shown, double fps);

}  // namespace vtrain::media
