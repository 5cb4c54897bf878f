#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <tuple>

#include <absl/status/status.h>

#include "worker/media/colour.h"
#include "worker/media/ffmpeg.h"
#include "worker/media/media.h"
#include "worker/media/resampler.h"
#include "worker/media/view.h"

namespace vtrain::media {

// Turns decoded frames into RGB as a player shows them, scaled to cover a window and cropped to it.
class FrameConverter {
 public:
  explicit FrameConverter(const Window& window) : window_(window) {}

  // rgb: [height, width, 3].
  absl::Status Convert(const AVFrame& decoded, const View& view, uint8_t* rgb) {
    return Convert(decoded, std::span(&view, 1), rgb);
  }
  // rgb: [views, height, width, 3].
  absl::Status Convert(const AVFrame& decoded, std::span<const View> views, uint8_t* rgb);

 private:
  void PlanFilters(const AVFrame& frame, const View& view);
  void ConvertPlain(const AVFrame& frame, const View& view, uint8_t* rgb);

  Window window_;
  Flattener flattener_;
  std::array<Plane, 3> planes_;
  std::tuple<View, int, AVChromaLocation> planned_for_;  // With the pixel format.
};

}  // namespace vtrain::media
