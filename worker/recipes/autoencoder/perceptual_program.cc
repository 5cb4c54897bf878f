#include "worker/recipes/autoencoder/perceptual_program.h"

#include <algorithm>

#include "common/status.h"
#include "worker/dataset/plan/planner.h"
#include "worker/program/archive/shapes.h"
#include "worker/recipes/scores/pieces.h"

namespace vtrain::recipes::autoencoder {
namespace {

constexpr const char* kKey = "autoencoder.loss.perceptual_program";

absl::Status CheckFits(const program::FrozenProgram& network, const dataset::BatchShape& shape) {
  const std::vector<program::Value> outputs = network.Outputs();
  if (outputs.size() != 1) return Invalid("must return one tensor, not ", outputs.size());
  const std::vector<program::Size>& sizes = outputs.front().sizes;
  const int64_t frames = int64_t{shape.clips} * shape.frames;
  const int64_t pieces = scores::CountPieces(frames, int64_t{shape.size.height} * shape.size.width);
  for (const int64_t count : {frames / pieces, (frames + pieces - 1) / pieces}) {
    const std::vector<int64_t> piece{count, 3, shape.size.height, shape.size.width};
    VT_RETURN_IF_ERROR(network.Accepts({piece, piece}));
    if (sizes.empty() || (sizes.front().expression.empty() && !sizes.front().Is(count)) ||
        !std::all_of(sizes.begin() + 1, sizes.end(), [](auto& size) { return size.Is(1); })) {
      return Invalid("must return one distance for each frame, not the shape ",
                     program::DescribeSizes(outputs.front()));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PerceptualProgram> PerceptualProgram::Load(const v1::JobSpec& spec) {
  VT_ASSIGN_OR_RETURN(
      auto network,
      About(kKey, program::FrozenProgram::Load(spec.autoencoder().loss().perceptual_program())));
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  for (const dataset::BatchShape& shape : shapes) {
    VT_RETURN_IF_ERROR(About(kKey, CheckFits(*network, shape)));
  }
  return PerceptualProgram(std::move(network));
}

engine::FrozenModel PerceptualProgram::Model() const {
  return {&network_->module(), [network = network_.get()](const engine::Cancelled&) {
            return About(kKey, network->ReadWeights());
          }};
}

FrameDistance PerceptualProgram::Distance(at::ScalarType type) const {
  return [network = network_.get(), type](const at::Tensor& a, const at::Tensor& b) {
    const auto planar = [](const at::Tensor& frames) {
      return frames.permute({0, 3, 1, 2}).contiguous();
    };
    return network->Run({planar(a), planar(b)}, type).front().to(at::kFloat);
  };
}

}  // namespace vtrain::recipes::autoencoder
