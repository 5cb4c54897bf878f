#include "worker/dataset/plan/task_geometry.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace vtrain::dataset {
namespace {

constexpr std::array kAspectRatios = {21. / 9, 16. / 9, 4. / 3, 1., 3. / 4, 9. / 16};

double RatioOf(media::FrameSize size) { return static_cast<double>(size.width) / size.height; }

// Either side may be rounded first. The better ratio wins, and then the better area.
media::FrameSize SizeAt(double ratio, double area, int32_t grid) {
  const auto on_grid = [&](double side) {
    return std::max(1, static_cast<int>(std::nearbyint(side / grid))) * grid;
  };
  const int width = on_grid(std::sqrt(area * ratio));
  const int height = on_grid(std::sqrt(area / ratio));
  const auto error = [&](media::FrameSize size) {
    return std::pair(std::abs(RatioOf(size) - ratio),
                     std::abs(static_cast<double>(size.height) * size.width - area));
  };
  return std::ranges::min(media::FrameSize{on_grid(width / ratio), width},
                          media::FrameSize{height, on_grid(height * ratio)}, {}, error);
}

}  // namespace

std::vector<media::FrameSize> TaskSizes(int32_t size, int32_t grid) {
  std::vector<media::FrameSize> sizes;
  sizes.reserve(kAspectRatios.size());
  for (const double ratio : kAspectRatios) {
    sizes.push_back(SizeAt(ratio, static_cast<double>(size) * size, grid));
  }
  return sizes;
}

media::FrameSize NearestSize(media::FrameSize shown, int32_t size, int32_t grid) {
  return std::ranges::min(TaskSizes(size, grid), {}, [&](media::FrameSize candidate) {
    return std::abs(RatioOf(candidate) - RatioOf(shown));
  });
}

int32_t TaskFrames(double seconds, Rational fps) {
  const auto frames = static_cast<int32_t>(std::nearbyint(seconds * fps.value()));
  return (std::max(frames, 1) - 1) / 4 * 4 + 1;
}

media::Window SourceWindow(const media::Window& clip, const media::Info& source, int32_t size,
                           int32_t grid) {
  media::Window window = clip;
  window.size = NearestSize({source.height, source.width}, size, grid);
  return window;
}

}  // namespace vtrain::dataset
