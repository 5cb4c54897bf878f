#pragma once

#include <cstdint>
#include <string>

#include <ATen/ATen.h>

#include "worker/data/batch.h"
#include "worker/media/media.h"

namespace vtrain::data {

// One sample on its way into a batch. Its tensors are on the CPU.
struct Row {
  std::string name;       // For messages.
  bool prompt = false;    // It is not in the dataset.
  media::Location media;  // Without a path, there is only a caption.
  media::Window window;
  int64_t frames = 0;   // Of the whole clip, of which a prompt's window is only the first frame.
  std::string content;  // The digest of the media, if a cache is used and they can be read.
  std::string caption;
  Batch fields;  // Those that it has so far.
  bool needs_pixels = false;
  at::Tensor pixels;  // uint8 [T, H, W, 3].
};

}  // namespace vtrain::data
