// Networks see a clip's frames a few at a time, which bounds their memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::recipes::scores {

// The number of nearly equal pieces in which a network is given these frames.
inline int64_t CountPieces(int64_t frames, int64_t frame_pixels) {
  // Sixteen frames of 256x256, whose VGG activations take about 1 GB in 16 bits.
  constexpr int64_t kPiecePixels = 1 << 20;
  return std::min(frames, (frames * frame_pixels + kPiecePixels - 1) / kPiecePixels);
}

// [B, T, H, W, 3] -> several [N, H, W, 3].
inline std::vector<at::Tensor> Pieces(const at::Tensor& video) {
  return video.flatten(0, 1).tensor_split(
      CountPieces(video.size(0) * video.size(1), video.size(2) * video.size(3)));
}

}  // namespace vtrain::recipes::scores
