#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/data/catalog.h"
#include "worker/data/planner.h"
#include "worker/media/video_reader.h"

namespace vtrain::data {

struct ClipShape {
  int64_t frames;
  media::FrameSize size;
};

// Decodes a catalog's clips. If all its scaled frames fit in `cache_bytes`, it keeps those that it
// has decoded. Thread-safe.
class ClipReader {
 public:
  ClipReader(const Catalog& catalog, ClipShape shape, int64_t cache_bytes);

  // Uninitialised uint8 [clips, T, H, W, 3].
  at::Tensor NewClips(int64_t clips, bool pinned = false) const;
  // rgb: one of NewClips().
  absl::Status Read(Clip clip, const at::Tensor& rgb);

  std::string Describe(Clip clip) const;
  // The part of `cache_bytes` that it may come to use.
  int64_t reserved_bytes() const { return reserved_bytes_; }

 private:
  absl::StatusOr<std::shared_ptr<const media::Timeline>> TimelineOf(int64_t video);
  absl::Status Decode(Clip clip, const media::FrameDestination& destination);
  bool CopyFromCache(Clip clip, uint8_t* rgb);

  const Catalog& catalog_;
  ClipShape shape_;
  int64_t reserved_bytes_ = 0;
  std::mutex mutex_;
  std::map<int64_t, std::shared_ptr<const media::Timeline>> timelines_;
  int64_t timeline_frames_ = 0;
  std::map<Clip, std::vector<uint8_t>> frames_;  // Each key stands for its first frame.
};

}  // namespace vtrain::data
