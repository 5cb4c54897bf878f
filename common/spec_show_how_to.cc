#include "common/spec_show_how_to.h"

#include "common/spec_encoders.h"
#include "common/spec_fields.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

absl::Status CheckNetworks(const v1::Diffusion& options) {
  const v1::Encoders& encoders = options.encoders();
  VT_RETURN_IF_ERROR(Forbid(encoders, "diffusion.encoders", {"text_tokens"},
                            "has no effect, since CLIP takes its own number"));
  if (!options.from().empty()) return absl::OkStatus();
  if (!encoders.has_autoencoder() || !encoders.has_text() || !encoders.has_image()) {
    return Invalid(
        "diffusion.encoders: needs 'autoencoder', 'text' and 'image', or else diffusion.from");
  }
  return CheckFrozen(options.show_how_to().resampler(), "diffusion.show_how_to", "resampler");
}

absl::Status CheckSampling(const v1::Sampling& sampling) {
  if (sampling.has_frames()) {
    return Invalid("diffusion.sampling.frames: has no effect, since each step gives one frame");
  }
  if (sampling.has_fps()) {
    return Invalid(
        "diffusion.sampling.fps: has no effect, since the frames are written as a strip");
  }
  for (int i = 0; i < sampling.prompts_size(); ++i) {
    const v1::Prompt& prompt = sampling.prompts(i);
    const std::string key = IndexKey("diffusion.sampling.prompts", i);
    if (!prompt.text().empty()) {
      return Invalid(key, ".text: has no effect on ShowHowTo, which takes a list of steps");
    }
    if (prompt.steps().empty()) return Invalid(key, ".steps: is required by ShowHowTo");
    if (prompt.image().empty()) return Invalid(key, ".image: is required by ShowHowTo");
  }
  return absl::OkStatus();
}

}  // namespace

void SetShowHowToDefaults(v1::Diffusion& options) {
  // Guidance steers away from having neither.
  if (!options.has_caption_dropout()) options.set_caption_dropout(0.1);
  if (!options.has_image_dropout()) options.set_image_dropout(options.caption_dropout());
  v1::Ddpm& ddpm = *options.mutable_ddpm();
  if (!ddpm.has_prediction()) ddpm.set_prediction(v1::PREDICTION_NOISE);
  if (!ddpm.has_beta_start()) ddpm.set_beta_start(0.00085);
  if (!ddpm.has_beta_end()) ddpm.set_beta_end(0.012);
  if (!ddpm.has_beta_schedule()) ddpm.set_beta_schedule(v1::BETA_SCHEDULE_SCALED_LINEAR);
  v1::Sampling& sampling = *options.mutable_sampling();
  if (!sampling.has_steps()) sampling.set_steps(50);
  if (!sampling.has_guidance()) sampling.set_guidance(7.5);
  if (!sampling.has_eta()) sampling.set_eta(1);
}

absl::Status CheckShowHowTo(const v1::Diffusion& options) {
  if (options.has_disco()) {
    return Invalid("diffusion.show_how_to: give this or diffusion.disco, not both");
  }
  if (options.has_expert()) return Invalid("diffusion.expert: ShowHowTo has only one denoiser");
  if (options.has_flow()) return Invalid("diffusion.flow: ShowHowTo's objective is diffusion.ddpm");
  VT_RETURN_IF_ERROR(CheckNetworks(options));
  return CheckSampling(options.sampling());
}

}  // namespace vtrain::spec
