#include "worker/data/views.h"

#include <absl/strings/str_cat.h>

#include "common/status.h"
#include "worker/data/clip_reader.h"
#include "worker/dataset/sample.h"

namespace vtrain::data {

absl::Status DecodeViews(Row& row, media::DecoderPool& decoders) {
  for (auto& [name, view] : row.views) {
    if (!view.needs_pixels || view.blank() || view.pixels.defined()) continue;
    const at::Tensor pixels = NewClips(1, view.window)[0];
    VT_RETURN_IF_ERROR(
        About(absl::StrCat("its '", name, "' (", dataset::Describe({.media = view.media}), ")"),
              decoders.Decode(view.media, view.window, pixels.mutable_data_ptr<uint8_t>())));
    view.pixels = pixels;
  }
  return absl::OkStatus();
}

}  // namespace vtrain::data
