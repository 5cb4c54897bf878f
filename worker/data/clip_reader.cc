#include "worker/data/clip_reader.h"

#include <algorithm>
#include <utility>

#include "common/status.h"

namespace vtrain::data {

ClipReader::ClipReader(const Catalog& catalog, ClipShape shape, int64_t cache_bytes)
    : catalog_(catalog), shape_(shape) {
  int64_t frames = 0;
  for (const Video& video : catalog.videos) frames += video.frames;
  const auto frame_bytes = static_cast<int64_t>(shape.size.bytes());
  if (frames <= cache_bytes / frame_bytes) reserved_bytes_ = frames * frame_bytes;
}

at::Tensor ClipReader::NewClips(int64_t clips, bool pinned) const {
  return at::empty({clips, shape_.frames, shape_.size.height, shape_.size.width, 3},
                   at::device(at::kCPU).dtype(at::kByte).pinned_memory(pinned));
}

absl::Status ClipReader::Read(Clip clip, const at::Tensor& rgb) {
  auto* out = rgb.mutable_data_ptr<uint8_t>();
  const size_t frame_bytes = shape_.size.bytes();
  if (reserved_bytes_ == 0) {
    return Decode(clip, [&](int64_t frame) {
      return frame < clip.first_frame ? nullptr : out + (frame - clip.first_frame) * frame_bytes;
    });
  }
  if (CopyFromCache(clip, out)) return absl::OkStatus();
  decltype(frames_) decoded;
  VT_RETURN_IF_ERROR(Decode(clip, [&](int64_t frame) -> uint8_t* {
    const std::scoped_lock lock(mutex_);
    if (frames_.contains({clip.video, frame})) return nullptr;
    return decoded.try_emplace({clip.video, frame}, frame_bytes).first->second.data();
  }));
  {
    const std::scoped_lock lock(mutex_);
    frames_.merge(decoded);
  }
  CopyFromCache(clip, out);
  return absl::OkStatus();
}

bool ClipReader::CopyFromCache(Clip clip, uint8_t* rgb) {
  const std::scoped_lock lock(mutex_);
  for (int64_t i = 0; i < shape_.frames; ++i) {
    const auto found = frames_.find({clip.video, clip.first_frame + i});
    if (found == frames_.end()) return false;
    rgb = std::ranges::copy(found->second, rgb).out;
  }
  return true;
}

absl::Status ClipReader::Decode(Clip clip, const media::FrameDestination& destination) {
  VT_ASSIGN_OR_RETURN(const auto timeline, TimelineOf(clip.video));
  return media::ReadFrames(catalog_.videos[clip.video].path, *timeline, clip.first_frame,
                           clip.first_frame + shape_.frames, shape_.size, destination);
}

absl::StatusOr<std::shared_ptr<const media::Timeline>> ClipReader::TimelineOf(int64_t video) {
  constexpr int64_t kMaxTimelineFrames = 8 << 20;  // 64 MB
  std::unique_lock lock(mutex_);
  if (const auto found = timelines_.find(video); found != timelines_.end()) return found->second;
  lock.unlock();
  VT_ASSIGN_OR_RETURN(media::Timeline timeline, media::ScanVideo(catalog_.videos[video].path));
  lock.lock();
  timeline_frames_ += timeline.frames;
  if (timeline_frames_ > kMaxTimelineFrames) {
    timelines_.clear();
    timeline_frames_ = timeline.frames;
  }
  return timelines_[video] = std::make_shared<const media::Timeline>(std::move(timeline));
}

std::string ClipReader::Describe(Clip clip) const {
  return absl::StrCat(catalog_.videos[clip.video].path.string(), " from frame ", clip.first_frame);
}

}  // namespace vtrain::data
