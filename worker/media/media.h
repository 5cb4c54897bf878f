// What is asked of a decoder, and what it answers. None of it needs FFmpeg.
#pragma once

#include <cstdint>
#include <string>

#include "common/rational.h"
#include "worker/media/frame_size.h"

namespace vtrain::media {

// Where a video or an image is.
struct Location {
  enum class Kind : uint8_t {
    kFile,
    kFrameFolder,    // Its images, in natural order of name, are the frames.
    kByteRange,      // `size` bytes at `offset` of the file, such as a member of a tar.
    kTableCell,      // The bytes in `column` of row `offset` of a Parquet file.
    kStrip,          // One image, whose `size` equal parts from left to right are the frames.
    kEncodedRows,    // `size` rows of a TSV file, from byte `offset`; each has a frame in base64.
    kSkeletons,      // Drawn from the OpenPose files that belong to a folder's frames.
    kLabelledMasks,  // The masks of a folder's frames, white where they are not of its background.
  };
  Kind kind = Kind::kFile;
  std::string path;
  int64_t offset = 0;
  int64_t size = 0;
  std::string column;
  double frames_fps = 24;  // For a folder of frames.

  bool operator==(const Location&) const = default;
};

// A file as a player shows it.
struct Info {
  int32_t frames = 0;
  int32_t width = 0;
  int32_t height = 0;
  bool image = false;
  bool hdr = false;
  double fps = 0;     // 0 for an image.
  Rational duration;  // In seconds, from the first frame's start to the last one's end.
};

// How many frames the video has at a rate: frame k is the one on show at k / fps.
inline int64_t FramesAt(const Info& info, Rational fps) {
  const __int128 numerator = static_cast<__int128>(info.duration.numerator) * fps.numerator;
  const __int128 denominator = static_cast<__int128>(info.duration.denominator) * fps.denominator;
  return static_cast<int64_t>((numerator + denominator - 1) / denominator);
}

// Frames first, first + stride, ..., scaled to cover `size` and cropped to it.
struct Window {
  int64_t first_frame = 0;
  int32_t frames = 1;
  int32_t stride = 1;
  Rational fps;  // If not 0, frames are numbered at this rate, as in FramesAt.
  FrameSize size;
  // Of what is cropped away, the share on the left and on top, as the frame is shown.
  float crop_x = 0.5F;
  float crop_y = 0.5F;
  // The share of that crop's width and height that is shown. It still fills `size`.
  float zoom = 1;

  size_t bytes() const { return size.bytes() * frames; }
};

}  // namespace vtrain::media
