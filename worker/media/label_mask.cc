#include "worker/media/label_mask.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace vtrain::media {
namespace {

constexpr std::array kBackground{68, 0, 83};
constexpr int kBlock = 16;  // JPEG codes squares of at most this size, each by itself.
constexpr int kLeastDifference = 16;

int Difference(const uint8_t* pixel) {
  return std::max({std::abs(pixel[0] - kBackground[0]), std::abs(pixel[1] - kBackground[1]),
                   std::abs(pixel[2] - kBackground[2])});
}

}  // namespace

// No one threshold will do: the noise around a bright label is stronger than a faint label is. But
// noise stays within its block, and in proportion to the block's contrast.
void MarkForeground(const uint8_t* rgb, FrameSize size, uint8_t* mask, ptrdiff_t mask_row_bytes) {
  for (int y = 0; y < size.height; ++y) {
    uint8_t* row = mask + y * mask_row_bytes;
    for (int x = 0; x < size.width; ++x, rgb += 3) row[x] = Difference(rgb);
  }
  for (int top = 0; top < size.height; top += kBlock) {
    for (int left = 0; left < size.width; left += kBlock) {
      const auto each = [&](const auto& visit) {
        for (int y = top; y < std::min(top + kBlock, size.height); ++y) {
          uint8_t* row = mask + y * mask_row_bytes;
          std::for_each(row + left, row + std::min(left + kBlock, size.width), visit);
        }
      };
      uint8_t contrast = 0;
      each([&](uint8_t difference) { contrast = std::max(contrast, difference); });
      const int threshold = std::max(kLeastDifference, contrast / 3);
      each([&](uint8_t& pixel) { pixel = pixel > threshold ? 255 : 0; });
    }
  }
}

}  // namespace vtrain::media
