#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "worker/media/media.h"

namespace vtrain::media {

// An opened video, image or folder of frames. Not thread-safe.
class Footage {
 public:
  virtual ~Footage() = default;

  virtual absl::StatusOr<Info> Probe() = 0;
  // rgb: [frames, height, width, 3]. The pixels never depend on earlier calls.
  virtual absl::Status Decode(const Window& window, uint8_t* rgb) = 0;
  // Frees its decoded frames, and returns roughly how many bytes it still holds.
  virtual int64_t Rest() = 0;
};

}  // namespace vtrain::media
