#include "worker/media/frame_converter.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/status.h"

namespace vtrain::media {
namespace {

// One side of the window, as it is shown.
struct Cut {
  int size;
  double scaled;  // The whole frame's size, once it covers the window.
  float share;    // Of what is cropped away, the part before the window.
  bool flip;
};

// `begin` and `size` are the frame's, in luma samples. The plane has a sample for each 1 << `shift`
// of those, and its first lies `site` luma samples after theirs.
Filter FilterFor(const Cut& cut, int begin, int size, int shift, double site) {
  const double excess = cut.scaled - cut.size;
  const double before = std::min(std::floor(cut.share * (excess + 1)), excess);
  const double step = size / cut.scaled;
  const double centre = (before + 0.5) * step;
  const double start = begin + (cut.flip ? size - centre : centre) - 0.5;
  const double spacing = 1 << shift;
  return Filter::Bicubic(cut.size, (start - site) / spacing, (cut.flip ? -step : step) / spacing,
                         begin >> shift, AV_CEIL_RSHIFT(begin + size, shift));
}

}  // namespace

void FrameConverter::PlanFilters(const AVFrame& frame, const View& view) {
  const FrameSize shown = view.ShownSize(), size = window_.size;
  const double scale =
      std::max(1.0 * size.width / shown.width, 1.0 * size.height / shown.height) / window_.zoom;
  Cut across{size.width, std::round(shown.width * scale), window_.crop_x, view.flip_x};
  Cut down{size.height, std::round(shown.height * scale), window_.crop_y, view.flip_y};
  if (view.transpose) std::swap(across, down);

  const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  int site_x = 128, site_y = 128;  // In 256ths of the way across the luma samples that it covers.
  av_chroma_location_enum_to_pos(&site_x, &site_y, frame.chroma_location);
  const auto offset = [](int site, int shift) { return site / 256.0 * ((1 << shift) - 1); };
  for (int i = 0; i < 3; ++i) {
    const int shift_x = i > 0 ? layout.log2_chroma_w : 0,
              shift_y = i > 0 ? layout.log2_chroma_h : 0;
    planes_[i] = {
        .width = AV_CEIL_RSHIFT(view.left + view.width, shift_x),
        .wide = layout.comp[0].depth > 8,
        .across = FilterFor(across, view.left, view.width, shift_x, offset(site_x, shift_x)),
        .down = FilterFor(down, view.top, view.height, shift_y, offset(site_y, shift_y))};
  }
}

absl::Status FrameConverter::Convert(const AVFrame& decoded, std::span<const View> views,
                                     uint8_t* rgb) {
  const AVFrame* frame = &decoded;
  if (!IsPlain(decoded)) {
    VT_ASSIGN_OR_RETURN(frame, flattener_.Flatten(decoded));
  }
  for (const View& view : views) {
    ConvertPlain(*frame, view, rgb);
    rgb += window_.size.bytes();
  }
  return absl::OkStatus();
}

void FrameConverter::ConvertPlain(const AVFrame& frame, const View& view, uint8_t* rgb) {
  // A stream may change its size or its format at any frame.
  const std::tuple geometry(view, frame.format, frame.chroma_location);
  if (std::exchange(planned_for_, geometry) != geometry) PlanFilters(frame, view);
  const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  for (int i = 0; i < 3; ++i) {
    const int plane = layout.comp[i < layout.nb_components ? i : 0].plane;
    planes_[i].samples = frame.data[plane];
    planes_[i].row_bytes = frame.linesize[plane];
  }
  ptrdiff_t x_stride = 3, y_stride = 3 * window_.size.width;
  if (view.transpose) std::swap(x_stride, y_stride);
  Resample(planes_, ColoursOf(frame), rgb, x_stride, y_stride);
}

}  // namespace vtrain::media
