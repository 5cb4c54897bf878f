#pragma once

// For pictures that go with a clip, such as its masks, and are cut as it is.

#include <cmath>

#include "worker/media/media.h"

namespace vtrain::media {

// But for rounding, as between a picture and a smaller copy of it.
inline bool HaveSameShape(const Info& one, const Info& other) {
  constexpr double kRounding = 0.02;
  return std::abs(1.0 * one.width * other.height / (1.0 * one.height * other.width) - 1) <=
         kRounding;
}

// A track of separate pictures has no rate of its own, and is resampled as its sample is.
inline Location AtRateOf(const Info& sample, Location track) {
  if (sample.fps > 0) track.frames_fps = sample.fps;
  return track;
}

// The crop of `window`, on one frame as its file numbers them.
inline Window OneFrame(Window window, int64_t frame) {
  window.first_frame = frame;
  window.frames = window.stride = 1;
  window.fps = {};
  return window;
}

}  // namespace vtrain::media
