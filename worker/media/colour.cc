#include "worker/media/colour.h"

#include <string_view>

#include "common/status.h"

extern "C" {
#include <libavutil/csp.h>
}

namespace vtrain::media {
namespace {

const AVPixFmtDescriptor& Layout(const AVFrame& frame) {
  return *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
}

// An untagged frame is taken as players take it: by whether it is of high definition.
AVColorSpace MatrixOf(const AVFrame& frame) {
  if (frame.colorspace != AVCOL_SPC_RGB &&
      av_csp_luma_coeffs_from_avcsp(frame.colorspace) != nullptr) {
    return frame.colorspace;
  }
  return frame.width >= 1280 || frame.height > 576 ? AVCOL_SPC_BT709 : AVCOL_SPC_SMPTE170M;
}

bool IsFullRange(const AVFrame& frame) {
  const AVPixFmtDescriptor& layout = Layout(frame);
  if ((layout.flags & AV_PIX_FMT_FLAG_RGB) != 0) return true;
  if (frame.color_range != AVCOL_RANGE_UNSPECIFIED) return frame.color_range == AVCOL_RANGE_JPEG;
  return layout.nb_components < 3 || std::string_view(layout.name).starts_with("yuvj");
}

void LayOverWhite(AVFrame& frame) {
  const int width = frame.width;
  for (int y = 0; y < frame.height; ++y) {
    const uint8_t* alpha = frame.data[3] + ptrdiff_t{y} * frame.linesize[3];
    for (int plane = 0; plane < 3; ++plane) {
      uint8_t* row = frame.data[plane] + ptrdiff_t{y} * frame.linesize[plane];
      for (int x = 0; x < width; ++x) row[x] = 255 - ((255 - row[x]) * alpha[x] + 127) / 255;
    }
  }
}

}  // namespace

bool IsPlain(const AVFrame& frame) {
  const AVPixFmtDescriptor& layout = Layout(frame);
  if ((layout.flags & ~uint64_t{AV_PIX_FMT_FLAG_PLANAR | AV_PIX_FMT_FLAG_RGB}) != 0) return false;
  for (int i = 0; i < layout.nb_components; ++i) {
    const AVComponentDescriptor& component = layout.comp[i];
    if (component.depth < 8 || component.depth > 16 || component.shift != 0 ||
        component.step != (component.depth + 7) / 8) {
      return false;
    }
  }
  return true;
}

ColourMatrix ColoursOf(const AVFrame& frame) {
  const AVPixFmtDescriptor& layout = Layout(frame);
  const auto unit = static_cast<float>(1 << (layout.comp[0].depth - 8));
  const bool full = IsFullRange(frame);
  const float luma = 255 / (full ? 256 * unit - 1 : 219 * unit);
  const float chroma = 255 / (full ? 256 * unit - 1 : 224 * unit);
  const float black = full ? 0 : -16 * unit * luma;
  if ((layout.flags & AV_PIX_FMT_FLAG_RGB) != 0 || layout.nb_components == 1) {
    return {{{luma, 0, 0, black}, {0, luma, 0, black}, {0, 0, luma, black}}};
  }
  const auto mix = [&](double u, double v) {
    return std::array{luma, static_cast<float>(u * chroma), static_cast<float>(v * chroma),
                      static_cast<float>(black - (u + v) * chroma * 128 * unit)};
  };
  if (frame.colorspace == AVCOL_SPC_YCGCO) return {mix(-1, 1), mix(1, 0), mix(-1, -1)};
  const AVLumaCoefficients& shares = *av_csp_luma_coeffs_from_avcsp(MatrixOf(frame));
  const double red = av_q2d(shares.cr), green = av_q2d(shares.cg), blue = av_q2d(shares.cb);
  return {mix(0, 2 * (1 - red)), mix(-2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green),
          mix(2 * (1 - blue), 0)};
}

absl::StatusOr<const AVFrame*> Flattener::Flatten(const AVFrame& frame) {
  const bool transparent = (Layout(frame).flags & AV_PIX_FMT_FLAG_ALPHA) != 0;
  const AVPixelFormat format = transparent ? AV_PIX_FMT_GBRAP : AV_PIX_FMT_GBRP;
  if (flat_->width != frame.width || flat_->height != frame.height || flat_->format != format) {
    VT_RETURN_IF_ERROR(AllocatePixels(*flat_, format, frame.height, frame.width));
  }
  converter_.reset(sws_getCachedContext(
      converter_.release(), frame.width, frame.height, static_cast<AVPixelFormat>(frame.format),
      frame.width, frame.height, format, SWS_BICUBIC | SWS_ACCURATE_RND | SWS_FULL_CHR_H_INT,
      nullptr, nullptr, nullptr));
  if (converter_ == nullptr) return Damaged("cannot convert its pixels, ", Layout(frame).name);
  constexpr int kUnchanged = 1 << 16;
  const int* matrix = sws_getCoefficients(MatrixOf(frame));
  sws_setColorspaceDetails(converter_.get(), matrix, IsFullRange(frame) ? 1 : 0, matrix, 1, 0,
                           kUnchanged, kUnchanged);
  VT_RETURN_IF_ERROR(Check(sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height,
                                     flat_->data, flat_->linesize),
                           "convert its pixels"));
  if (transparent) LayOverWhite(*flat_);
  return flat_.get();
}

}  // namespace vtrain::media
