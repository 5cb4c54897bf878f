#pragma once

#include <cstddef>
#include <cstdint>

#include "worker/media/frame_size.h"

namespace vtrain::media {

// `rgb` is a JPEG's picture of labels in the colours of viridis, whose darkest is the background.
// Writes 255 where it shows another label, and 0 elsewhere.
void MarkForeground(const uint8_t* rgb, FrameSize size, uint8_t* mask, ptrdiff_t mask_row_bytes);

}  // namespace vtrain::media
