// Reads frames by number. Errors say what is wrong with the file, but do not name it. Thread-safe.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/media/frame_size.h"

namespace vtrain::media {

struct Timeline {
  int64_t frames = 0;
  double fps = 0;
  // Each frame's timestamp, ascending. Empty if the file has none that seeking can trust.
  std::vector<int64_t> timestamps;
};

// Counts frames from the file's packets, because the count in a header is often wrong.
absl::StatusOr<Timeline> ScanVideo(const std::filesystem::path& path);

// Where a frame's pixels go, or null to skip it.
using FrameDestination = std::function<uint8_t*(int64_t frame)>;

// Decodes frames [first, end), offering each to `destination`, as well as the earlier ones that
// had to be decoded on the way.
absl::Status ReadFrames(const std::filesystem::path& path, const Timeline& timeline, int64_t first,
                        int64_t end, FrameSize size, const FrameDestination& destination);

}  // namespace vtrain::media
