#include "worker/data/clip_reader.h"

#include <algorithm>
#include <span>

#include "common/status.h"
#include "worker/data/views.h"

namespace vtrain::data {

at::Tensor NewClips(int64_t clips, const media::Window& shape, bool pinned) {
  return at::empty({clips, shape.frames, shape.size.height, shape.size.width, 3},
                   at::device(at::kCPU).dtype(at::kByte).pinned_memory(pinned));
}

int64_t BytesToCache(const dataset::Catalog& catalog, media::FrameSize size, Rational fps) {
  double frames = 0;
  for (const dataset::Item& item : catalog.items()) {
    frames += static_cast<double>(fps.numerator == 0 || item.image ? item.frames
                                                                   : media::FramesAt(item, fps));
  }
  return static_cast<int64_t>(std::min(frames * static_cast<double>(size.bytes()), 1e18));
}

absl::Status ClipReader::Read(const dataset::Clip& clip, const at::Tensor& rgb) {
  auto* out = rgb.mutable_data_ptr<uint8_t>();
  const media::Window centred;
  const bool cacheable = clip.window.crop_x == centred.crop_x &&
                         clip.window.crop_y == centred.crop_y && clip.window.zoom == centred.zoom;
  if (cacheable && CopyFromCache(clip, out)) return absl::OkStatus();
  const media::Location location = catalog_.sample(clip.item).media;
  if (const media::Window missing = Missing(clip); cacheable && missing.frames > 0) {
    std::vector<uint8_t> pixels(missing.bytes());
    const absl::Status decoded = decoders_.Decode(location, missing, pixels.data());
    // Damage outside the clip is no reason to replace it.
    if (!decoded.ok() && !absl::IsDataLoss(decoded)) return decoded;
    const size_t frame_bytes = missing.size.bytes();
    std::unique_lock lock(mutex_);
    for (int i = 0; decoded.ok() && i < missing.frames; ++i) {
      const Frame frame{clip.item, missing.size.height, missing.size.width, missing.fps.value(),
                        missing.first_frame + i};
      const std::span own = std::span(pixels).subspan(i * frame_bytes, frame_bytes);
      if (frames_.try_emplace(frame, own.begin(), own.end()).second) room_ -= std::ssize(own);
    }
    lock.unlock();
    if (CopyFromCache(clip, out)) return absl::OkStatus();
  }
  return decoders_.Decode(location, clip.window, out);
}

absl::Status ClipReader::Read(const dataset::Clip& clip, Row& row, const at::Tensor& rgb) {
  if (row.needs_pixels) {
    row.pixels = rgb.defined() ? rgb : NewClips(1, clip.window)[0];
    VT_RETURN_IF_ERROR(Read(clip, row.pixels));
  }
  return DecodeViews(row, decoders_);
}

media::Window ClipReader::Missing(const dataset::Clip& clip) {
  // The decoder has to pass through the frames since the last key frame anyway.
  constexpr int64_t kUsualKeyInterval = 250;
  const media::Window& wanted = clip.window;
  const std::scoped_lock lock(mutex_);
  const auto cached = [&](int64_t number) {
    return frames_.contains(
        {clip.item, wanted.size.height, wanted.size.width, wanted.fps.value(), number});
  };
  int64_t first = wanted.first_frame, last = first + int64_t{wanted.frames - 1} * wanted.stride;
  while (first <= last && cached(first)) ++first;
  while (first <= last && cached(last)) --last;
  const int64_t earliest = std::max<int64_t>(0, first - kUsualKeyInterval);
  while (first > earliest && !cached(first - 1)) --first;
  media::Window missing = wanted;
  missing.first_frame = first;
  missing.frames = static_cast<int32_t>(last + 1 - first);
  missing.stride = 1;
  if (missing.frames < 0 || std::cmp_greater(missing.bytes(), room_)) missing.frames = 0;
  return missing;
}

bool ClipReader::CopyFromCache(const dataset::Clip& clip, uint8_t* rgb) {
  const media::Window& window = clip.window;
  const std::scoped_lock lock(mutex_);
  for (int64_t i = 0; i < window.frames; ++i) {
    const auto found = frames_.find({clip.item, window.size.height, window.size.width,
                                     window.fps.value(), window.first_frame + i * window.stride});
    if (found == frames_.end()) return false;
    rgb = std::ranges::copy(found->second, rgb).out;
  }
  return true;
}

std::string ClipReader::Describe(const dataset::Clip& clip) const {
  return absl::StrCat(dataset::Describe(catalog_.sample(clip.item)), " from frame ",
                      clip.window.first_frame);
}

}  // namespace vtrain::data
