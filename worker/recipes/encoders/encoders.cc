#include "worker/recipes/encoders/encoders.h"

#include "common/spec_encoders.h"
#include "worker/recipes/encoders/encoder_type.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes {
namespace {

constexpr const char* kMoments = "latent_moments";
constexpr const char* kFirstFrame = "first_frame_moments";
constexpr const char* kText = "text";
constexpr const char* kImage = "image";

}  // namespace

absl::StatusOr<std::unique_ptr<Encoders>> Encoders::Create(v1::Encoders& spec,
                                                           const v1::Encoders* resumed,
                                                           const std::string& key,
                                                           v1::Precision precision) {
  VT_RETURN_IF_ERROR(spec::CheckEncoders(spec, key));
  const at::ScalarType type = EncoderType(precision);
  auto encoders = std::make_unique<Encoders>();
  if (spec.has_autoencoder()) {
    VT_ASSIGN_OR_RETURN(encoders->latents_, Latents::Create(spec, resumed, key));
  }
  if (spec.has_text()) {
    VT_ASSIGN_OR_RETURN(encoders->text_, TextEncoder::Create(spec, resumed, key, type));
  }
  if (spec.has_image()) {
    VT_ASSIGN_OR_RETURN(encoders->image_,
                        ImageEncoder::Create(*spec.mutable_image(),
                                             resumed == nullptr ? nullptr : &resumed->image(),
                                             key + ".image", type));
  }
  encoders->spec_ = spec;
  encoders->key_ = key;
  return encoders;
}

engine::Inputs Encoders::Needs(bool first_frame) {
  engine::Inputs inputs{.video = false,
                        .default_caption = spec_.default_caption(),
                        .cache = spec_.cache(),
                        .key = key_};
  if (latents_) inputs.encoders.push_back(latents_->ClipEncoder(kMoments));
  if (first_frame) inputs.encoders.push_back(latents_->FirstFrameEncoder(kFirstFrame));
  if (image_) inputs.encoders.push_back(image_->Encoder(kImage));
  if (text_) inputs.encoders.push_back(text_->Encoder(kText));
  return inputs;
}

absl::Status Encoders::CheckWeights() {
  const auto check = [](const v1::Model& model, const engine::Encoder& encoder) {
    return CheckLocalWeights(model.from(), encoder.model.read);
  };
  if (latents_) VT_RETURN_IF_ERROR(latents_->CheckWeights());
  if (image_) {
    VT_RETURN_IF_ERROR(check(spec_.image(), image_->Encoder(kImage)));
    VT_RETURN_IF_ERROR(image_->CheckPreprocessor());
  }
  if (!text_) return absl::OkStatus();
  VT_RETURN_IF_ERROR(check(spec_.text(), text_->Encoder(kText)));
  return text_->CheckTokenizer();
}

at::Tensor Encoders::Latent(const data::Batch& batch, const Latents::Noise& noise) const {
  return latents_->Draw(batch.at(kMoments), noise);
}

at::Tensor Encoders::FirstFrameLatent(const data::Batch& batch) const {
  return latents_->Draw(batch.at(kFirstFrame), nullptr);
}

at::Tensor Encoders::Text(const data::Batch& batch) const {
  const at::Tensor& text = batch.at(kText);
  return at::constant_pad_nd(text, {0, 0, 0, spec_.text_tokens() - text.size(1)});
}

at::Tensor Encoders::Image(const data::Batch& batch) { return batch.at(kImage); }

}  // namespace vtrain::recipes
