#include "worker/recipes/show_how_to/scene_encoder.h"

#include <algorithm>

#include "worker/checkpoint/prefixes.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/models/clip/open_clip.h"
#include "worker/models/clip/preprocessor.h"
#include "worker/recipes/show_how_to/checkpoint_file.h"

namespace vtrain::recipes::show_how_to {
namespace {

using engine::NamedTensors;

constexpr const char* kClipKey = "diffusion.encoders.image";
constexpr const char* kResamplerKey = "diffusion.show_how_to.resampler";

// Along the last axis, with a Gaussian that suits shrinking it to `side`.
at::Tensor Blurred(const at::Tensor& rows, int64_t side) {
  const double sigma = std::max((1.0 * rows.size(-1) / side - 1) / 2, 0.001);
  const int64_t radius = static_cast<int64_t>(std::max(4 * sigma, 3.0)) / 2;
  const at::Tensor weights =
      (at::arange(-radius, radius + 1, rows.options()).square() / (-2 * sigma * sigma)).softmax(0);
  return (at::reflection_pad1d(rows, {radius, radius}).unfold(-1, 2 * radius + 1, 1) * weights)
      .sum(-1);
}

// fp32 [H, W, 3] -> [1, side, side, 3], as kornia resizes with `antialias`.
at::Tensor Resized(const at::Tensor& picture, int64_t side) {
  at::Tensor planes = picture.movedim(-1, 0);
  if (std::max(picture.size(0), picture.size(1)) > side) {
    planes = Blurred(Blurred(planes, side).mT(), side).mT();
  }
  return at::upsample_bicubic2d(planes.unsqueeze(0).contiguous(), {side, side},
                                /*align_corners=*/true)
      .movedim(1, -1);
}

}  // namespace

SceneEncoder::SceneEncoder(const v1::Diffusion& options, at::ScalarType type,
                           const nlohmann::json& clip,
                           const models::unet::ResamplerConfig& resampler)
    : clip_spec_(options.encoders().image()),
      resampler_spec_(options.show_how_to().resampler()),
      type_(type),
      resampler_config_(resampler),
      clip_(Add<models::clip::Vision>("clip", clip)),
      resampler_(Add<models::unet::Resampler>("resampler", resampler)) {
  SetTraining(false);
}

absl::StatusOr<NamedTensors> SceneEncoder::ReadClip(const engine::Cancelled& cancelled) const {
  const auto import = [this](NamedTensors tensors) {
    return clip_.Import(models::clip::FromOpenClip(std::move(tensors)));
  };
  return ReadChecked(clip_spec_, kClipKey, ImporterOf(kImagePrefix, import),
                     engine::ShapesOf(clip_), cancelled);
}

absl::StatusOr<NamedTensors> SceneEncoder::ReadResampler(const engine::Cancelled& cancelled) const {
  return ReadChecked(resampler_spec_, kResamplerKey, ImporterOf(kResamplerPrefix),
                     engine::ShapesOf(resampler_), cancelled);
}

absl::Status SceneEncoder::CheckWeights() const {
  VT_RETURN_IF_ERROR(
      CheckLocalWeights(clip_spec_.from(), std::bind_front(&SceneEncoder::ReadClip, this)));
  return CheckLocalWeights(resampler_spec_.from(),
                           std::bind_front(&SceneEncoder::ReadResampler, this));
}

engine::Encoder SceneEncoder::Encoder(const std::string& field) {
  const auto read = [this](const engine::Cancelled& cancelled) -> absl::StatusOr<NamedTensors> {
    VT_ASSIGN_OR_RETURN(const NamedTensors clip, ReadClip(cancelled));
    VT_ASSIGN_OR_RETURN(const NamedTensors resampler, ReadResampler(cancelled));
    NamedTensors both;
    checkpoint::PutUnder(both, "clip.", clip);
    checkpoint::PutUnder(both, "resampler.", resampler);
    return both;
  };
  const auto files = [this](const engine::Cancelled& cancelled)
      -> absl::StatusOr<std::vector<std::filesystem::path>> {
    VT_ASSIGN_OR_RETURN(auto all,
                        About(kClipKey, checkpoint::WeightFiles(clip_spec_.from(), cancelled)));
    VT_ASSIGN_OR_RETURN(
        const auto others,
        About(kResamplerKey, checkpoint::WeightFiles(resampler_spec_.from(), cancelled)));
    if (others != all) all.insert(all.end(), others.begin(), others.end());
    return all;
  };
  const auto encode = [this](const engine::EncoderInput& input) {
    const int64_t side = clip_.image_size();
    const at::Tensor& scene = input.views.front();
    const at::Tensor picture = scene.defined()
                                   ? Resized(scene[0].to(at::kFloat) / 255, side)
                                   : at::full({1, side, side, 3}, 0.5, at::device(input.device));
    return resampler_(
        clip_.HiddenStates(models::clip::Normalised(picture), /*skipped_layers=*/0))[0];
  };
  return {.field = field,
          .reads = engine::Encoder::Reads::kViews,
          .model = {this, read, type_},
          .files = files,
          .settings = {{"config", clip_.Config().dump()},
                       {"entry", clip_spec_.entry()},
                       {"resampler's config", resampler_config_.ToJson().dump()},
                       {"resampler's entry", resampler_spec_.entry()},
                       {"precision", c10::toString(type_)}},
          .encode = encode,
          .shape =
              [config = resampler_config_](int64_t /*frames*/, media::FrameSize /*size*/) {
                return std::vector{config.video_length * config.num_queries, config.output_dim};
              },
          .views = {kScene}};
}

}  // namespace vtrain::recipes::show_how_to
