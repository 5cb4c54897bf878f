#include "worker/media/view.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <optional>

namespace vtrain::media {
namespace {

template <typename T, typename SideData>
std::optional<T> Contents(const SideData* side) {
  if (side == nullptr || side->size < sizeof(T)) return std::nullopt;
  T contents{};
  std::memcpy(&contents, side->data, sizeof(T));
  return contents;
}

const AVPacketSideData* SideData(const AVStream& stream, AVPacketSideDataType type) {
  return av_packet_side_data_get(stream.codecpar->coded_side_data,
                                 stream.codecpar->nb_coded_side_data, type);
}

}  // namespace

FrameSize View::ShownSize() const {
  if (stretched_width > 0) return {stretched_height, stretched_width};
  const int widened = static_cast<int>(std::clamp(std::round(width * pixel_aspect), 1.0, 1e9));
  return transpose ? FrameSize{widened, height} : FrameSize{height, widened};
}

std::optional<View> View::Part(int number, int count) const {
  View part = *this;
  int& start = transpose ? part.top : part.left;
  int& length = transpose ? part.height : part.width;
  if (length % count != 0) return std::nullopt;
  length /= count;
  start += (flip_x ? count - 1 - number : number) * length;
  return part;
}

View ViewOf(AVStream& stream, AVFrame& frame, bool image) {
  View view{.width = frame.width, .height = frame.height};
  if (const auto margins =
          Contents<std::array<uint32_t, 4>>(SideData(stream, AV_PKT_DATA_FRAME_CROPPING))) {
    const auto [top, bottom, left, right] = *margins;
    if (int64_t{top} + bottom < frame.height && int64_t{left} + right < frame.width) {
      view = {static_cast<int>(left), static_cast<int>(top),
              static_cast<int>(frame.width - left - right),
              static_cast<int>(frame.height - top - bottom)};
    }
  }
  const AVRational aspect = av_guess_sample_aspect_ratio(nullptr, &stream, &frame);
  if (aspect.num > 0) view.pixel_aspect = av_q2d(aspect);

  using Matrix = std::array<int32_t, 9>;  // (x, y) is shown at (m[0] x + m[3] y, m[1] x + m[4] y).
  auto matrix = Contents<Matrix>(SideData(stream, AV_PKT_DATA_DISPLAYMATRIX));
  if (!matrix && image) {
    matrix = Contents<Matrix>(av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX));
  }
  if (!matrix) return view;
  const Matrix& m = *matrix;
  view.transpose = std::abs(int64_t{m[1]}) > std::abs(int64_t{m[0]});
  view.flip_x = m[view.transpose ? 3 : 0] < 0;
  view.flip_y = m[view.transpose ? 1 : 4] < 0;
  return view;
}

}  // namespace vtrain::media
