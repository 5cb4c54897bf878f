// Encodes and decodes a video of any length in bounded memory; docs/reconstruct.md says how. A
// stream takes one clip, keeps all its state to itself, and computes no gradients.
#pragma once

#include <cstdint>
#include <memory>

#include <ATen/ATen.h>

#include "worker/models/video_autoencoder.h"

namespace vtrain::models {

// In the video's pixels and frames, for both directions.
struct Tiling {
  // The side of square tiles, or 0 for whole frames.
  int64_t tile = 0;
  int64_t tile_overlap = 0;
  // Frames in each chunk or window.
  int64_t chunk = 0;
  // Must be 0 for a model whose chunks are exact.
  int64_t chunk_overlap = 0;
};

// What suits the model on frames of this size, without overlaps.
Tiling UsualTiling(const VideoAutoencoder& model, int64_t height, int64_t width);
// A quarter of a tile or window, rounded down to a multiple of `unit`.
inline int64_t UsualOverlap(int64_t size, int64_t unit) { return size / 4 / unit * unit; }

// The shortest clip of at least `frames` that the model takes.
int64_t PaddedLength(const VideoAutoencoder& model, int64_t frames);

// Tensors are [B, T, H, W, C]. Each call returns the output that has become final, or an undefined
// tensor if there is none.
class Stream {
 public:
  virtual ~Stream() = default;
  // Any number of frames. They must not be changed afterwards.
  virtual at::Tensor Push(const at::Tensor& frames) = 0;
  // Throws std::invalid_argument if the model takes no clip of the length that was pushed.
  virtual at::Tensor Finish() = 0;
};

// The model must outlive its streams. These throw std::invalid_argument, starting with the field of
// `tiling` at fault.
std::unique_ptr<Stream> NewEncoder(const VideoAutoencoder& model, const Tiling& tiling);
std::unique_ptr<Stream> NewDecoder(const VideoAutoencoder& model, const Tiling& tiling);

}  // namespace vtrain::models
