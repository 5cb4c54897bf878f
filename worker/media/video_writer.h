#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <absl/status/statusor.h>

#include "worker/media/frame_size.h"

namespace vtrain::media {

// rgb: [frames, height, width, 3], with an even height and width. The file is H.264, or MPEG-4
// where FFmpeg lacks x264.
absl::Status WriteMp4(const std::filesystem::path& path, const uint8_t* rgb, int64_t frames,
                      FrameSize size, double fps);

absl::StatusOr<std::string> EncodePng(const uint8_t* rgb, FrameSize size);

}  // namespace vtrain::media
