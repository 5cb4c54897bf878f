// A person's pose, drawn as DisCo draws it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include <absl/status/statusor.h>

#include "worker/media/frame_size.h"

namespace vtrain::media {

// In pixels. One with a negative coordinate is missing.
struct Joint {
  double x = -1, y = -1;
};

using Skeleton = std::array<Joint, 18>;  // In OpenPose's order.

// `json` lists people, each with COCO's 17 `keypoints`. Only the first person counts.
absl::StatusOr<Skeleton> ParseSkeleton(std::string_view json);

struct Canvas {
  std::array<uint8_t*, 3> planes;  // Red, green and blue.
  ptrdiff_t row_bytes;
  FrameSize size;
};

void DrawSkeleton(const Skeleton& skeleton, const Canvas& canvas);

}  // namespace vtrain::media
