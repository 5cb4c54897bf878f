#include "worker/media/frame_times.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/status.h"
#include "worker/media/ffmpeg.h"

namespace vtrain::media {
namespace {

// A whole number of frames a second, or NTSC's 1000/1001 of one.
Rational NearestUsualRate(double fps) {
  const Rational whole{std::llround(fps), 1};
  const Rational ntsc{std::llround(fps * 1.001) * 1000, 1001};
  return std::abs(ntsc.value() - fps) < std::abs(whole.value() - fps) ? ntsc : whole;
}

}  // namespace

FrameTimes FrameTimes::Steady(int64_t frames, Rational fps) {
  FrameTimes times;
  times.edges_.resize(frames + 1);
  std::iota(times.edges_.begin(), times.edges_.end(), 0);
  times.tick_ = {fps.denominator, fps.numerator};
  return times;
}

absl::StatusOr<FrameTimes> FrameTimes::OfPictures(int64_t count, double fps) {
  constexpr int64_t kMostPictures = 1 << 24;
  if (count < 1 || count > kMostPictures) return Damaged("it cannot have ", count, " frames");
  const AVRational rate = av_d2q(fps, 1'000'000);
  if (rate.num <= 0 || rate.den <= 0) return Damaged("its frames cannot be shown at ", fps, " fps");
  return Steady(count, {rate.num, rate.den});
}

FrameTimes FrameTimes::FromTimestamps(std::vector<int64_t> edges, Rational tick,
                                      Rational stated_fps) {
  const int64_t start = edges.front();
  for (int64_t& edge : edges) edge -= start;
  // The last frame's length is the least reliable, so it counts only where there is no other.
  const size_t measured = std::max<size_t>(edges.size() - 2, 1);
  const double mean_fps = measured / (edges[measured] * tick.value());
  FrameTimes times;
  times.edges_ = std::move(edges);
  times.tick_ = tick;
  for (const Rational fps :
       {NearestUsualRate(stated_fps.value()), NearestUsualRate(mean_fps), stated_fps}) {
    if (fps.numerator > 0 && times.SnapTo(fps)) break;
  }
  return times;
}

bool FrameTimes::SnapTo(Rational fps) {
  constexpr double kMillisecond = 1e-3;  // Matroska's and FLV's tick, which outlives remuxing.
  const double slack = std::min(std::max(tick_.value(), kMillisecond) * fps.value(), 0.125);
  std::vector<int64_t> snapped;
  snapped.reserve(edges_.size());
  for (const int64_t edge : edges_) {
    const double exact = edge * tick_.value() * fps.value();
    const int64_t nearest = std::llround(exact);
    if (snapped.size() + 1 == edges_.size()) {
      snapped.push_back(std::max(nearest, snapped.back() + 1));
    } else if (std::abs(exact - nearest) < slack && (edge == 0 || nearest > snapped.back())) {
      snapped.push_back(nearest);
    } else {
      return false;
    }
  }
  edges_ = std::move(snapped);
  tick_ = {fps.denominator, fps.numerator};
  return true;
}

Info FrameTimes::Describe() const {
  const int64_t length = edges_.back() * tick_.numerator;
  const int64_t common = std::gcd(length, tick_.denominator);
  Info info{.frames = static_cast<int32_t>(edges_.size() - 1),
            .duration = {length / common, tick_.denominator / common}};
  info.fps = Rational{info.frames * info.duration.denominator, info.duration.numerator}.value();
  return info;
}

absl::StatusOr<std::vector<int>> FrameTimes::Select(const Window& window) const {
  const Info info = Describe();
  const bool resampled = window.fps.numerator != 0;
  const int64_t available = resampled ? FramesAt(info, window.fps) : info.frames;
  if (window.first_frame >= available - int64_t{window.frames - 1} * window.stride) {
    return Damaged("it has only ", available, available == 1 ? " frame" : " frames",
                   resampled ? absl::StrCat(" at ", window.fps.value(), " fps") : "");
  }
  std::vector<int> frames(window.frames);
  for (int64_t i = 0; i < window.frames; ++i) {
    int64_t frame = window.first_frame + i * window.stride;
    if (resampled) {
      const auto time =
          static_cast<int64_t>(__int128{frame} * window.fps.denominator * tick_.denominator /
                               (__int128{window.fps.numerator} * tick_.numerator));
      frame = std::ranges::upper_bound(edges_, time) - edges_.begin() - 1;
    }
    frames[i] = static_cast<int>(frame);
  }
  return frames;
}

}  // namespace vtrain::media
