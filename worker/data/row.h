#pragma once

#include <any>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/data/batch.h"
#include "worker/media/media.h"

namespace vtrain::data {

// Frames that a row has besides its clip: of a track, or of its own media in another way.
struct View {
  media::Location media;  // Without a path it is blank, and never gets pixels.
  media::Window window;
  std::string content;  // As Row's.
  at::Tensor pixels;    // uint8 [T, H, W, 3], if something needs them.
  bool needs_pixels = false;

  bool blank() const { return media.path.empty(); }
};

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
  at::Tensor pixels;                        // uint8 [T, H, W, 3].
  std::vector<std::string> frame_captions;  // One for each frame, if an encoder reads them.
  std::map<std::string, View> views;
  std::any plan;  // What the recipe's `complete` leaves for its `collate`.
};

}  // namespace vtrain::data
