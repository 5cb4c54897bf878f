#include "worker/recipes/autoencoder/clip_shapes.h"

#include "common/spec_data.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/plan/planner.h"
#include "worker/recipes/shared/clip_sizes.h"

namespace vtrain::recipes::autoencoder {
namespace {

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
                         const std::deque<scores::LpipsNetwork>& networks,
                         const Adversary* adversary) {
  const auto [time, space, shortest] = compression;
  VT_RETURN_IF_ERROR(CheckClipSizes(
      spec, std::bind_front(&SizeRule::Check, SizeRule{shortest, time, space, space})));
  const v1::Data& data = spec.data();
  for (const scores::LpipsNetwork& network : networks) {
    if (!spec::HasValidation(data)) break;
    VT_RETURN_IF_ERROR(network.CheckFits({data.clip().height(), data.clip().width()}));
  }
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  for (const dataset::BatchShape& shape : shapes) {
    const v1::AutoencoderLoss& loss = spec.autoencoder().loss();
    if (loss.perceptual_weight() > 0 && loss.perceptual_program().empty()) {
      VT_RETURN_IF_ERROR(networks.front().CheckFits(shape.size));
    }
    if (adversary != nullptr) VT_RETURN_IF_ERROR(CheckFits(*adversary, shape));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::recipes::autoencoder
