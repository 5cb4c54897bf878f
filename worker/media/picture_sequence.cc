#include "worker/media/picture_sequence.h"

#include <cstring>
#include <vector>

#include "common/status.h"

namespace vtrain::media {

absl::StatusOr<Info> PictureSequence::Probe() {
  VT_ASSIGN_OR_RETURN(const Info first, ProbeFirst());
  Info info = times_.Describe();
  info.width = first.width;
  info.height = first.height;
  info.hdr = first.hdr;
  return info;
}

absl::Status PictureSequence::Decode(const Window& window, uint8_t* rgb) {
  VT_ASSIGN_OR_RETURN(const std::vector<int> frames, times_.Select(window));
  const Window one{
      .size = window.size, .crop_x = window.crop_x, .crop_y = window.crop_y, .zoom = window.zoom};
  for (size_t i = 0; i < frames.size(); ++i, rgb += one.bytes()) {
    if (i > 0 && frames[i] == frames[i - 1]) {
      std::memcpy(rgb, rgb - one.bytes(), one.bytes());
    } else {
      VT_RETURN_IF_ERROR(DecodeOne(frames[i], one, rgb));
    }
  }
  return absl::OkStatus();
}

}  // namespace vtrain::media
