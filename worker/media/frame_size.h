#pragma once

#include <cstddef>

namespace vtrain::media {

// Frames are packed 8-bit RGB: [height, width, 3].
struct FrameSize {
  int height = 0;
  int width = 0;

  size_t bytes() const { return size_t{3} * height * width; }
};

}  // namespace vtrain::media
