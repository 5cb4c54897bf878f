#include "worker/media/frame_converter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "common/status.h"

namespace vtrain::media {

FrameConverter::FrameConverter(AVStream& stream, FrameSize size) : stream_(stream), size_(size) {
  const AVPacketSideData* side =
      av_packet_side_data_get(stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data,
                              AV_PKT_DATA_DISPLAYMATRIX);
  std::array<int32_t, 9> m{};  // (x, y) is shown at (m[0] x + m[3] y, m[1] x + m[4] y).
  if (side == nullptr || side->size < sizeof(m)) return;
  std::memcpy(m.data(), side->data, sizeof(m));
  transpose_ = std::abs(int64_t{m[1]}) > std::abs(int64_t{m[0]});
  flip_x_ = m[transpose_ ? 3 : 0] < 0;
  flip_y_ = m[transpose_ ? 1 : 4] < 0;
}

absl::Status FrameConverter::Scale(AVFrame& frame) {
  const AVRational aspect = av_guess_sample_aspect_ratio(nullptr, &stream_, &frame);
  const double shown_width = frame.width * (aspect.num > 0 ? av_q2d(aspect) : 1.0);
  const FrameSize cover = transpose_ ? FrameSize{size_.width, size_.height} : size_;
  const double scale = std::max(cover.width / shown_width, 1.0 * cover.height / frame.height);
  const int width = std::max(cover.width, static_cast<int>(std::lround(shown_width * scale)));
  const int height = std::max(cover.height, static_cast<int>(std::lround(frame.height * scale)));
  if (scaled_->width != width || scaled_->height != height) {
    VT_RETURN_IF_ERROR(AllocatePixels(*scaled_, AV_PIX_FMT_RGB24, height, width));
  }
  scaler_.reset(sws_getCachedContext(
      scaler_.release(), frame.width, frame.height, static_cast<AVPixelFormat>(frame.format), width,
      height, AV_PIX_FMT_RGB24, SWS_BICUBIC | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT, nullptr,
      nullptr, nullptr));
  if (scaler_ == nullptr) return Damaged("cannot convert its pixel format");
  constexpr int kUnchanged = 1 << 16;
  const int* matrix = sws_getCoefficients(frame.colorspace);
  sws_setColorspaceDetails(scaler_.get(), matrix, frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0,
                           matrix, 1, 0, kUnchanged, kUnchanged);
  return Check(sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, scaled_->data,
                         scaled_->linesize),
               "scale a frame");
}

absl::Status FrameConverter::Convert(AVFrame& frame, uint8_t* rgb) {
  VT_RETURN_IF_ERROR(Scale(frame));
  const int width = transpose_ ? scaled_->height : scaled_->width;
  const int height = transpose_ ? scaled_->width : scaled_->height;
  const ptrdiff_t x_stride = transpose_ ? scaled_->linesize[0] : 3;
  const ptrdiff_t y_stride = transpose_ ? 3 : scaled_->linesize[0];
  const int left = (width - size_.width) / 2;
  const int top = (height - size_.height) / 2;
  for (int y = top; y < top + size_.height; ++y) {
    const uint8_t* row = scaled_->data[0] + (flip_y_ ? height - 1 - y : y) * y_stride;
    for (int x = left; x < left + size_.width; ++x, rgb += 3) {
      std::memcpy(rgb, row + (flip_x_ ? width - 1 - x : x) * x_stride, 3);
    }
  }
  return absl::OkStatus();
}

}  // namespace vtrain::media
