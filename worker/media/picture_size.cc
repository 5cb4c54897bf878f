#include "worker/media/picture_size.h"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "common/status.h"
#include "worker/media/video.h"

extern "C" {
#include <libavutil/intreadwrite.h>
}

namespace vtrain::media {
namespace {

// Nothing unless it is a PNG whose header says that it is neither turned nor widened.
std::optional<FrameSize> SizeOfPlainPng(const Input& image) {
  constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
  constexpr uint32_t kLongestSide = 1 << 14;
  const std::string head = image.Peek(0, 4096);
  if (!head.starts_with(kSignature)) return std::nullopt;
  std::optional<FrameSize> size;
  for (size_t at = kSignature.size(); at + 16 <= head.size();) {
    const char* chunk = head.data() + at;
    const std::string_view type(chunk + 4, 4);
    const uint32_t x = AV_RB32(chunk + 8), y = AV_RB32(chunk + 12);
    if (type == "IDAT") return size;
    if (type == "eXIf" || (type == "pHYs" && x != y)) break;
    if (type == "IHDR" && x > 0 && y > 0 && x <= kLongestSide && y <= kLongestSide) {
      size = {static_cast<int>(y), static_cast<int>(x)};
    }
    at += size_t{AV_RB32(chunk)} + 12;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<FrameSize> PictureSize(Input image) {
  if (const std::optional<FrameSize> stated = SizeOfPlainPng(image)) return *stated;
  FrameSize size;
  VT_RETURN_IF_ERROR(ReadPicture(std::move(image), [&](const AVFrame& /*frame*/, const View& view) {
    size = view.ShownSize();
    return absl::OkStatus();
  }));
  return size;
}

}  // namespace vtrain::media
