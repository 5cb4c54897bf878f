#include "worker/recipes/disco/reference_encoder.h"

#include <functional>
#include <utility>
#include <vector>

#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/models/clip/preprocessor.h"
#include "worker/recipes/disco/views.h"
#include "worker/recipes/encoders/image_encoder.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::disco {
namespace {

constexpr const char* kKey = "diffusion.encoders.image";

// fp32 [1, H, W, C] in [0, 1] -> [1, side, side, C]
at::Tensor Resized(const at::Tensor& picture, int64_t side) {
  return at::_upsample_bicubic2d_aa(picture.movedim(-1, 1).contiguous(), {side, side},
                                    /*align_corners=*/false)
      .clamp(0, 1)
      .movedim(1, -1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ReferenceEncoder>> ReferenceEncoder::Create(
    v1::Diffusion& options, const v1::Diffusion* resumed) {
  v1::Model& spec = *options.mutable_encoders()->mutable_image();
  const std::string stand_in = options.from().empty() ? "" : options.from() + "/image_encoder";
  VT_ASSIGN_OR_RETURN(
      const nlohmann::json config,
      ResolveVisionConfig(spec, resumed == nullptr ? nullptr : &resumed->encoders().image(), kKey,
                          stand_in));
  VT_ASSIGN_OR_RETURN(auto encoder, Catching(std::string(kKey) + ".config.", [&] {
                        return std::make_unique<ReferenceEncoder>(
                            spec, options.disco().pooled_reference(), config);
                      }));
  VT_RETURN_IF_ERROR(KeepConfig(spec, encoder->model_.Config()));
  return encoder;
}

ReferenceEncoder::ReferenceEncoder(v1::Model spec, bool pooled, const nlohmann::json& config)
    : spec_(std::move(spec)), pooled_(pooled), model_(config) {
  model_.SetTraining(false);
}

absl::StatusOr<engine::NamedTensors> ReferenceEncoder::Read(const engine::Cancelled& cancelled) {
  return ReadChecked(spec_, kKey, std::bind_front(&models::clip::ProjectedVision::Import, &model_),
                     engine::ShapesOf(model_), cancelled);
}

at::Tensor ReferenceEncoder::Encode(const engine::EncoderInput& input) const {
  const int64_t side = model_.image_size();
  const at::Tensor &reference = input.views.at(0), &mask = input.views.at(1);
  // A mask of zeros and ones looks empty too.
  if (mask.defined() && mask.max().item<int>() <= 1) {
    input.remark("its mask is black, so the reference shows nobody; the person must be white");
  }
  // The mask applies to normalised pixels, so a blank reference is one with no foreground.
  const at::Tensor pixels =
      reference.defined()
          ? models::clip::Normalised(Resized(reference.to(at::kFloat) / 255, side)) *
                Resized(Foreground(mask), side)
          : at::zeros({1, side, side, 3}, at::device(input.device));
  return pooled_ ? model_.Embedding(pixels) : model_.Tokens(pixels)[0];
}

engine::Encoder ReferenceEncoder::Encoder(const std::string& field) {
  return {.field = field,
          .reads = engine::Encoder::Reads::kViews,
          .model = {&model_, std::bind_front(&ReferenceEncoder::Read, this)},
          .files =
              [this](const engine::Cancelled& cancelled) {
                return About(std::string(kKey) + ".from",
                             checkpoint::WeightFiles(spec_.from(), cancelled));
              },
          .settings = {{"config", model_.Config().dump()},
                       {"entry", spec_.entry()},
                       {"pooled_reference", pooled_ ? "true" : "false"}},
          .encode = std::bind_front(&ReferenceEncoder::Encode, this),
          .shape =
              [this](int64_t /*frames*/, media::FrameSize /*size*/) {
                return pooled_ ? std::vector<int64_t>{1, model_.projected_width()}
                               : std::vector{model_.tokens(), model_.width()};
              },
          .views = {kReference, kReferenceMask}};
}

}  // namespace vtrain::recipes::disco
