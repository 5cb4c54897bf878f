#include "worker/dataset/plan/frame_sampler.h"

#include <algorithm>
#include <cmath>

#include "common/frame_rate.h"
#include "worker/dataset/plan/draws.h"

namespace vtrain::dataset {

FrameSampler::FrameSampler(const v1::Data& data)
    : fps_(data.fps().empty() ? Rational{} : ParseFrameRate(data.fps()).value()),
      max_fps_(data.max_fps()),
      stride_(data.frame_stride()),
      max_stride_(data.max_frame_stride()),
      starts_(data.starts()),
      random_crop_(data.crop() == v1::CROP_RANDOM),
      min_crop_area_(data.has_min_crop_area() ? data.min_crop_area() : 1) {}

int64_t FrameSampler::Frames(const Item& item) const {
  if (item.image) return 1;
  return fps_.numerator == 0 ? item.frames : media::FramesAt(item, fps_);
}

int32_t FrameSampler::SmallestStride(const Item& item) const {
  if (item.image) return 1;
  if (max_fps_ == 0) return stride_;
  // A rate that is measured from timestamps may be a hair above its nominal one.
  const double stride = std::ceil(item.fps / max_fps_ * (1 - 1e-4));
  return stride > 1 ? static_cast<int32_t>(std::min(stride, 1e9)) : 1;
}

int64_t FrameSampler::LongestClip(const Item& item) const {
  const int64_t stride = SmallestStride(item);
  return (Frames(item) + stride - 1) / stride;
}

media::Window FrameSampler::Draw(const Item& item, int32_t frames, media::FrameSize size,
                                 RandomKey key) const {
  media::Window window = Tile(item, frames, size, 0);
  const int64_t available = Frames(item);
  const int64_t gaps = frames - 1;
  if (max_stride_ > 0 && gaps > 0) {
    const int64_t largest = std::min<int64_t>(max_stride_, (available - 1) / gaps);
    window.stride += key.With("stride").Below(largest - window.stride + 1);
  }
  const int64_t last_start = available - gaps * window.stride - 1;
  const int64_t starts = starts_ > 0 ? std::min<int64_t>(starts_, last_start + 1) : last_start + 1;
  window.first_frame = starts > 1 ? key.With("start").Below(starts) * last_start / (starts - 1) : 0;
  if (random_crop_ || min_crop_area_ < 1) Crop(item, key, window);
  return window;
}

void FrameSampler::Crop(const Item& item, RandomKey key, media::Window& window) const {
  const double zoom = std::sqrt(1 - (1 - min_crop_area_) * Uniform(key.With("area")));
  // `shown` is the share of the frame's side that the crop has without the zoom.
  const auto place = [&](double shown, double draw) {
    if (random_crop_ || zoom == 1) return static_cast<float>(random_crop_ ? draw : 0.5);
    // Anywhere within the central crop.
    return static_cast<float>(0.5 + (draw - 0.5) * shown * (1 - zoom) / (1 - shown * zoom));
  };
  const double wider = (static_cast<double>(item.width) * window.size.height) /
                       (static_cast<double>(item.height) * window.size.width);
  window.zoom = static_cast<float>(zoom);
  window.crop_x = place(std::min(1.0, 1 / wider), Uniform(key.With("left")));
  window.crop_y = place(std::min(1.0, wider), Uniform(key.With("top")));
}

media::Window FrameSampler::Tile(const Item& item, int32_t frames, media::FrameSize size,
                                 int64_t number) const {
  const int32_t stride = SmallestStride(item);
  return {.first_frame = number * frames * stride,
          .frames = frames,
          .stride = stride,
          .fps = item.image ? Rational{} : fps_,
          .size = size};
}

}  // namespace vtrain::dataset
