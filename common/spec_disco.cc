#include "common/spec_disco.h"

#include <string>
#include <string_view>
#include <vector>

#include "common/spec_fields.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

constexpr const char* kNoText = ": has no effect, since DisCo reads no text";

absl::Status CheckNoText(const v1::Diffusion& options) {
  if (options.caption_dropout() > 0) return Invalid("diffusion.caption_dropout", kNoText);
  if (options.encoders().has_text()) return Invalid("diffusion.encoders.text", kNoText);
  for (const char* name : {"tokenizer", "text_tokens", "default_caption"}) {
    if (!IsDefault(options.encoders(), name)) return Invalid("diffusion.encoders.", name, kNoText);
  }
  if (options.sampling().negative_prompt().empty()) return absl::OkStatus();
  return Invalid("diffusion.sampling.negative_prompt", kNoText);
}

absl::Status CheckModels(const v1::Diffusion& options) {
  if (options.has_expert()) return Invalid("diffusion.expert: DisCo has only one denoiser");
  const v1::Encoders& encoders = options.encoders();
  if (options.from().empty() && (!encoders.has_autoencoder() || !encoders.has_image())) {
    return Invalid("diffusion.encoders: needs 'autoencoder' and 'image', or else diffusion.from");
  }
  return absl::OkStatus();
}

absl::Status CheckStageOne(const v1::Disco& disco) {
  for (const char* name : {"reference", "pose_scale"}) {
    if (IsDefault(disco, name)) continue;
    return Invalid("diffusion.disco.", name,
                   ": has no effect in stage 1, which has no pose and is its own reference");
  }
  if (!disco.temporal()) return absl::OkStatus();
  return Invalid("diffusion.disco.temporal: stage 1 learns from single pictures");
}

absl::Status CheckLora(const v1::Diffusion& options) {
  if (options.disco().checkpoint().empty()) {
    return Invalid(
        "diffusion.lora: needs diffusion.disco.checkpoint, since new ControlNets would stay "
        "without effect");
  }
  if (IsDefault(options.disco(), "unfreeze")) return absl::OkStatus();
  return Invalid("diffusion.disco.unfreeze: has no effect on a LoRA; set diffusion.lora.layers");
}

absl::Status CheckPrompt(const v1::Prompt& prompt, const std::string& key, bool posed) {
  std::vector<const Field*> given;
  v1::Prompt::GetReflection()->ListFields(prompt, &given);
  for (const Field* field : given) {
    const std::string_view name = field->name();
    if (name == "seed" || name == "image" || name == "mask" || (posed && name == "pose")) continue;
    return Invalid(JoinKey(key, name), ": has no effect on DisCo",
                   name == "pose" ? "'s stage 1" : "");
  }
  if (prompt.image().empty()) return Invalid(key, ".image: is required, as DisCo's reference");
  if (prompt.mask().empty()) {
    return Invalid(key, ".mask: is required, to tell the reference's person from its background");
  }
  if (posed && prompt.pose().empty()) return Invalid(key, ".pose: is required by DisCo's stage 2");
  return absl::OkStatus();
}

// Guidance steers away from what the model makes of a blank reference.
absl::Status CheckGuidance(const v1::JobSpec& spec) {
  const v1::Diffusion& options = spec.diffusion();
  const bool trained_before = !options.disco().checkpoint().empty() || !spec.init_from().empty() ||
                              !spec.resume_from().checkpoint().empty();
  if (options.sampling().guidance() == 1 || options.image_dropout() > 0 || trained_before) {
    return absl::OkStatus();
  }
  return Invalid(
      "diffusion.sampling.guidance: must be 1, since with an image_dropout of 0 the model never "
      "learns to do without its reference");
}

}  // namespace

void SetDiscoDefaults(v1::Diffusion& options) {
  if (!options.has_flow()) options.mutable_ddpm();
  if (!options.has_caption_dropout()) options.set_caption_dropout(0);
  if (!options.has_image_dropout()) options.set_image_dropout(0.05);
  v1::Sampling& sampling = *options.mutable_sampling();
  if (!sampling.has_steps()) sampling.set_steps(50);
  if (!sampling.has_guidance()) sampling.set_guidance(options.image_dropout() > 0 ? 1.5 : 1);
}

absl::Status CheckDisco(const v1::JobSpec& spec) {
  const v1::Diffusion& options = spec.diffusion();
  const v1::Disco& disco = options.disco();
  VT_RETURN_IF_ERROR(CheckModels(options));
  VT_RETURN_IF_ERROR(CheckNoText(options));
  if (disco.stage() == 1) VT_RETURN_IF_ERROR(CheckStageOne(disco));
  if (options.has_lora()) VT_RETURN_IF_ERROR(CheckLora(options));
  for (int i = 0; const v1::Prompt& prompt : options.sampling().prompts()) {
    VT_RETURN_IF_ERROR(
        CheckPrompt(prompt, IndexKey("diffusion.sampling.prompts", i++), disco.stage() == 2));
  }
  return CheckGuidance(spec);
}

}  // namespace vtrain::spec
