#include "common/spec_autoencoder.h"

#include <algorithm>

#include "common/spec_data.h"
#include "common/spec_model.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

absl::Status CheckLpips(const v1::JobSpec& spec) {
  const v1::Lpips& lpips = spec.autoencoder().lpips();
  const v1::AutoencoderLoss& loss = spec.autoencoder().loss();
  if (!loss.perceptual_program().empty() && loss.perceptual_weight() == 0) {
    return Invalid("autoencoder.loss.perceptual_program: has no effect without perceptual_weight");
  }
  const bool in_loss = loss.perceptual_weight() > 0 && loss.perceptual_program().empty();
  if (in_loss && !lpips.has_vgg()) {
    return Invalid(
        "autoencoder.loss.perceptual_weight: needs the weights of LPIPS; set autoencoder.lpips.vgg "
        "to {from: hf://timm/vgg16.tv_in1k, heads: PATH}, with the lpips package's vgg.pth");
  }
  if (HasValidation(spec.data())) return absl::OkStatus();
  if (lpips.has_alex())
    return Invalid("autoencoder.lpips.alex: has no effect without data.validation");
  if (lpips.has_vgg() && !loss.perceptual_program().empty()) {
    return Invalid(
        "autoencoder.lpips.vgg: has no effect without data.validation, since "
        "loss.perceptual_program takes its place");
  }
  if (lpips.has_vgg() && !in_loss) {
    return Invalid(
        "autoencoder.lpips.vgg: has no effect without loss.perceptual_weight or data.validation");
  }
  return absl::OkStatus();
}

absl::Status CheckDiscriminator(const v1::Discriminator& options) {
  constexpr const char* kKey = "autoencoder.discriminator.";
  if (options.from().empty() && !options.entry().empty()) {
    return Invalid(kKey, "entry: has no effect without 'from'");
  }
  if (options.has_lecam_decay() && options.lecam_weight() == 0) {
    return Invalid(kKey, "lecam_decay: has no effect without lecam_weight");
  }
  if (options.has_generator_start_step() &&
      std::max(options.generator_start_step(), 1) < options.start_step()) {
    return Invalid(kKey,
                   "generator_start_step: is before start_step, so the autoencoder would "
                   "learn from a discriminator that is not trained");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckAutoencoder(const v1::JobSpec& spec) {
  VT_RETURN_IF_ERROR(CheckModel("autoencoder.model", spec.autoencoder().model()));
  VT_RETURN_IF_ERROR(CheckLpips(spec));
  return CheckDiscriminator(spec.autoencoder().discriminator());
}

}  // namespace vtrain::spec
