#include "worker/recipes/scores/feature_network.h"

#include <utility>

#include "common/progress.h"
#include "common/status.h"
#include "worker/program/archive/shapes.h"
#include "worker/recipes/scores/pieces.h"

namespace vtrain::recipes::scores {
namespace {

// The sums of such features take 256 MiB on each worker, and their distance about a minute.
constexpr int64_t kWidest = 4096;

absl::Status CheckSignature(const program::FrozenProgram& program, FeatureNetwork::Sees sees) {
  const bool of_frames = sees == FeatureNetwork::Sees::kFrames;
  const std::vector<program::Value> inputs = program.Inputs();
  if (inputs.size() != 1) return Invalid("must take one tensor, not ", inputs.size());
  if (std::ssize(inputs.front().sizes) != (of_frames ? 4 : 5)) {
    return Invalid("must take ", of_frames ? "frames, [N, 3, H, W]" : "clips, [N, 3, T, H, W]",
                   ", not the shape ", program::DescribeSizes(inputs.front()));
  }
  if (inputs.front().type != program::DataType::kFloat32) {
    return Invalid("must take fp32 in [0, 1]; convert the input inside the module");
  }
  const std::vector<program::Value> outputs = program.Outputs();
  if (outputs.size() != 1) return Invalid("must return one tensor, not ", outputs.size());
  const std::vector<program::Size>& sizes = outputs.front().sizes;
  const program::Size& batch = inputs.front().sizes.front();
  if (sizes.size() != 2 || sizes[0].expression != batch.expression ||
      sizes[0].fixed != batch.fixed || !sizes[1].expression.empty() || sizes[1].fixed == 0) {
    return Invalid("must return [N, features], with a fixed number of features, not the shape ",
                   program::DescribeSizes(outputs.front()));
  }
  if (sizes[1].fixed <= kWidest) return absl::OkStatus();
  return Invalid("returns ", sizes[1].fixed, " features, and the most is ", kWidest, "; pool them");
}

}  // namespace

FeatureNetwork::FeatureNetwork(Options options, std::unique_ptr<program::FrozenProgram> program)
    : options_(std::move(options)), program_(std::move(program)) {}

absl::StatusOr<FeatureNetwork> FeatureNetwork::Load(Options options) {
  const std::string key = options.section + "." + options.name;
  VT_ASSIGN_OR_RETURN(auto program, About(key, program::FrozenProgram::Load(options.file)));
  VT_RETURN_IF_ERROR(About(key, CheckSignature(*program, options.sees)));
  return FeatureNetwork(std::move(options), std::move(program));
}

absl::Status FeatureNetwork::CheckFits(at::IntArrayRef shape) const {
  const int64_t frames = shape[0], height = shape[1], width = shape[2];
  if (options_.sees == Sees::kFrames) {
    const int64_t count = frames / CountPiecesOf(shape);
    return About(key(), program_->Accepts({{count, 3, height, width}}));
  }
  if (frames == 1) {
    return Invalid(key(), ": needs clips of several frames; set eval.frames, usually to 16");
  }
  return About(key(), program_->Accepts({{1, 3, frames, height, width}}));
}

int64_t FeatureNetwork::CountPiecesOf(at::IntArrayRef shape) const {
  const int64_t frames = shape[0];
  const int64_t pieces = CountPieces(frames, shape[1] * shape[2]);
  // A program that was exported for one frame still serves.
  for (const int64_t count : {frames / pieces, (frames + pieces - 1) / pieces}) {
    if (!program_->Accepts({{count, 3, shape[1], shape[2]}}).ok()) return frames;
  }
  return pieces;
}

engine::FrozenModel FeatureNetwork::Model() const {
  return {&program_->module(), [program = program_.get(), key = key()](const engine::Cancelled&) {
            return About(key, program->ReadWeights());
          }};
}

engine::Score FeatureNetwork::Score() const {
  return {.name = options_.name,
          .lower_is_better = true,
          .settings = {{"network", options_.file},
                       {"features", width()},
                       {"samples", options_.sees == Sees::kFrames ? "frames" : "clips"},
                       {"covariance_divisor", "n - 1"},
                       {"precision", "fp32"}},
          .feature_width = width()};
}

at::Tensor FeatureNetwork::Run(const at::Tensor& clip) const {
  const std::vector<at::Tensor> inputs =
      options_.sees == Sees::kFrames
          ? clip.permute({0, 3, 1, 2}).tensor_split(CountPiecesOf(clip.sizes()))
          : std::vector{clip.permute({3, 0, 1, 2}).unsqueeze(0)};
  std::vector<at::Tensor> features;
  for (const at::Tensor& input : inputs) {
    // A copy, since a program may normalise its input in place.
    features.push_back(program_->Run({input.clone(at::MemoryFormat::Contiguous)}).front());
    progress::Tick();
  }
  return at::cat(features);
}

}  // namespace vtrain::recipes::scores
