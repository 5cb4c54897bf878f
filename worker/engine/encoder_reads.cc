#include "worker/engine/encoder_reads.h"

#include <algorithm>

namespace vtrain::engine {

using Reads = Encoder::Reads;

bool ReadsClip(const Encoder& encoder) {
  return encoder.reads == Reads::kClip || encoder.reads == Reads::kFirstFrame;
}

bool ReadsPixels(const Encoder& encoder) {
  return ReadsClip(encoder) || encoder.reads == Reads::kViews;
}

bool Applies(const Encoder& encoder, const data::Row& row) {
  if (encoder.reads == Reads::kCaption) return true;
  if (encoder.reads == Reads::kFrameCaptions) return !row.frame_captions.empty();
  if (encoder.reads == Reads::kViews) {
    return std::ranges::all_of(encoder.views,
                               [&](const std::string& name) { return row.views.contains(name); });
  }
  return !row.media.path.empty() && (encoder.reads == Reads::kFirstFrame || !row.prompt);
}

bool Lacks(const data::Row& row, const Encoder& encoder) {
  return Applies(encoder, row) && !row.fields.contains(encoder.field);
}

const media::Window& WindowOf(const Encoder& encoder, const data::Row& row) {
  return encoder.views.empty() ? row.window : row.views.at(encoder.views.front()).window;
}

void AskForPixels(const Encoder& encoder, data::Row& row) {
  row.needs_pixels |= ReadsClip(encoder);
  for (const std::string& name : encoder.views) row.views.at(name).needs_pixels = true;
}

}  // namespace vtrain::engine
