#include "worker/recipes/autoencoder/clip_shapes.h"

#include <algorithm>

#include "common/spec_data.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::recipes::autoencoder {
namespace {

// `value` must be `first` plus a multiple of `period`.
absl::Status CheckSize(std::string_view key, int64_t value, int64_t first, int64_t period) {
  if (value >= first && (value - first) % period == 0) return absl::OkStatus();
  const int64_t below = first + (value - first) / period * period;
  return Invalid(key, ": the model cannot take ", value, "; it needs ",
                 first % period == 0 ? "" : "1 more than ", "a multiple of ", period, ", such as ",
                 value < first ? absl::StrCat(first) : absl::StrCat(below, " or ", below + period));
}

absl::Status CheckFits(const Perceptual& network, media::FrameSize size) {
  if (std::min(size.height, size.width) >= network.smallest_side()) return absl::OkStatus();
  return Invalid(network.key(), ": needs frames of at least ", network.smallest_side(),
                 " pixels a side, not ", size.width, "x", size.height);
}

absl::Status CheckFits(const Adversary& adversary, const dataset::BatchShape& shape) {
  const kernels::Triple clip{shape.frames, shape.size.height, shape.size.width};
  if (shape.clips * adversary.network().LogitsPerClip(clip) > 1) return absl::OkStatus();
  return Invalid(Adversary::kKey, ".layers: ", adversary.options().layers(),
                 " reduce a micro-batch of ", Counted(shape.frames, "frame"), " of ",
                 shape.size.width, "x", shape.size.height,
                 " to one value, which cannot be normalised; use fewer");
}

}  // namespace

absl::Status CheckShapes(const v1::JobSpec& spec, models::VideoAutoencoder::Compression compression,
                         const std::deque<Perceptual>& networks, const Adversary* adversary) {
  const auto check = [&](const std::string& prefix, int64_t frames, media::FrameSize size) {
    if (frames > 1) {
      VT_RETURN_IF_ERROR(
          CheckSize(prefix + "frames", frames, compression.shortest, compression.time));
    }
    VT_RETURN_IF_ERROR(
        CheckSize(prefix + "height", size.height, compression.space, compression.space));
    return CheckSize(prefix + "width", size.width, compression.space, compression.space);
  };
  const v1::Data& data = spec.data();
  if (const v1::Clip& clip = data.clip(); clip.has_frames()) {
    VT_RETURN_IF_ERROR(check("data.clip.", clip.frames(), {clip.height(), clip.width()}));
  }
  for (const Perceptual& network : networks) {
    if (!spec::HasValidation(data)) break;
    VT_RETURN_IF_ERROR(CheckFits(network, {data.clip().height(), data.clip().width()}));
  }
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  for (const dataset::BatchShape& shape : shapes) {
    const std::string prefix = data.has_bucket_config() ? "data.bucket_config: " + shape.name + ": "
                                                        : "data.length_step: ";
    VT_RETURN_IF_ERROR(check(prefix, shape.frames, shape.size));
    if (spec.autoencoder().loss().perceptual_weight() > 0) {
      VT_RETURN_IF_ERROR(CheckFits(networks.front(), shape.size));
    }
    if (adversary != nullptr) VT_RETURN_IF_ERROR(CheckFits(*adversary, shape));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::recipes::autoencoder
