#pragma once

#include <utility>

#include "worker/media/footage.h"
#include "worker/media/frame_times.h"

namespace vtrain::media {

// A video whose frames are pictures that are read one by one.
class PictureSequence : public Footage {
 public:
  explicit PictureSequence(FrameTimes times) : times_(std::move(times)) {}

  absl::StatusOr<Info> Probe() override;
  absl::Status Decode(const Window& window, uint8_t* rgb) override;

 private:
  virtual absl::StatusOr<Info> ProbeFirst() = 0;
  // `window` is that of an image.
  virtual absl::Status DecodeOne(int frame, const Window& window, uint8_t* rgb) = 0;

  FrameTimes times_;
};

}  // namespace vtrain::media
