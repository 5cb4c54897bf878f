#pragma once

#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "common/rational.h"
#include "worker/media/media.h"

namespace vtrain::media {

// When each frame is on show.
class FrameTimes {
 public:
  FrameTimes() = default;
  static FrameTimes Steady(int64_t frames, Rational fps);
  // For pictures that have no times of their own. It refuses what no video has.
  static absl::StatusOr<FrameTimes> OfPictures(int64_t count, double fps);
  // `edges`: each frame's start, rising, and then the last one's end, in units of `tick` seconds.
  // Where they are a steady rate's times after rounding, that rate's exact times are used.
  // `stated_fps` is the container's claim, or 0.
  static FrameTimes FromTimestamps(std::vector<int64_t> edges, Rational tick, Rational stated_fps);

  // The frames, the rate and the duration.
  Info Describe() const;
  // The numbers of the window's frames. They repeat where its rate is the higher one.
  absl::StatusOr<std::vector<int>> Select(const Window& window) const;

 private:
  bool SnapTo(Rational fps);

  std::vector<int64_t> edges_{0};  // From 0.
  Rational tick_{1, 1};
};

}  // namespace vtrain::media
