#include "common/spec_diffusion.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_join.h>

#include "common/spec_disco.h"
#include "common/spec_encoders.h"
#include "common/spec_fields.h"
#include "common/spec_flow.h"
#include "common/spec_model.h"
#include "common/spec_show_how_to.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

absl::Status CheckModels(const v1::Diffusion& options) {
  if (options.from().empty() || !options.denoiser().architecture().empty()) {
    VT_RETURN_IF_ERROR(CheckModel("diffusion.denoiser", options.denoiser()));
  }
  if (!options.from().empty()) return absl::OkStatus();
  if (options.has_expert()) return Invalid("diffusion.expert: needs diffusion.from");
  const bool reads_text = !options.has_disco();
  if (reads_text && (!options.encoders().has_autoencoder() || !options.encoders().has_text())) {
    return Invalid("diffusion.encoders: needs 'autoencoder' and 'text', or else diffusion.from");
  }
  return CheckEncoders(options.encoders(), "diffusion.encoders");
}

absl::Status CheckObjective(const v1::Diffusion& options) {
  if (options.has_flow() && options.has_ddpm()) {
    return Invalid("diffusion.ddpm: give this or diffusion.flow, not both");
  }
  VT_RETURN_IF_ERROR(CheckFlow(options.flow(), "diffusion.flow"));
  if (options.has_flow() && options.sampling().eta() > 0) {
    return Invalid("diffusion.sampling.eta: has no effect on a flow model");
  }
  if (options.has_ddpm() && options.sampling().has_shift()) {
    return Invalid("diffusion.sampling.shift: has no effect on a DDPM model");
  }
  if (options.has_ddpm() && options.has_expert()) {
    return Invalid("diffusion.expert: needs the flow objective");
  }
  return absl::OkStatus();
}

absl::Status CheckLora(const v1::Diffusion& options) {
  if (options.denoiser().from().empty() && !options.denoiser().architecture().empty()) {
    return Invalid("diffusion.lora: needs a trained model, but diffusion.denoiser has no 'from'");
  }
  if (!options.denoiser().allow_missing().empty()) {
    return Invalid(
        "diffusion.denoiser.allow_missing: under a LoRA, those tensors would stay random");
  }
  return About("diffusion.lora.formats", CheckLoraFormats(options));
}

// A prompt's keys that belong to other models. Errors start with the key.
absl::Status CheckPrompt(const v1::Diffusion& options, const v1::Prompt& prompt) {
  constexpr const char* kOnlyUnified = ": has no effect except in the unified recipe";
  if (prompt.has_task()) return Invalid("task", kOnlyUnified);
  if (!prompt.last_image().empty()) return Invalid("last_image", kOnlyUnified);
  if (!prompt.source().empty()) return Invalid("source", kOnlyUnified);
  if (!options.has_show_how_to() && !prompt.steps().empty()) {
    return Invalid("steps: has no effect without diffusion.show_how_to");
  }
  if (options.has_disco() || (prompt.pose().empty() && prompt.mask().empty())) {
    return absl::OkStatus();
  }
  return Invalid(prompt.pose().empty() ? "mask" : "pose",
                 ": has no effect without diffusion.disco");
}

absl::Status CheckSampling(const v1::JobSpec& spec) {
  const v1::Sampling& sampling = spec.diffusion().sampling();
  if (!spec.diffusion().has_disco() && !IsDefault(spec.eval(), "samples")) {
    return Invalid("eval.samples: this recipe's samples are diffusion.sampling.prompts");
  }
  if (sampling.guidance() == 1 && !sampling.negative_prompt().empty()) {
    return Invalid("diffusion.sampling.negative_prompt: has no effect with a guidance of 1");
  }
  for (int i = 0; i < sampling.prompts_size(); ++i) {
    const absl::Status usable = CheckPrompt(spec.diffusion(), sampling.prompts(i));
    if (usable.ok()) continue;
    return Invalid(IndexKey("diffusion.sampling.prompts", i), ".", usable.message());
  }
  const bool needs_frames = !spec.diffusion().has_show_how_to();
  const bool sized =
      (sampling.has_frames() || !needs_frames) && sampling.has_height() && sampling.has_width();
  if (!sampling.prompts().empty() && !sized && !spec.data().clip().has_frames()) {
    return Invalid("diffusion.sampling: needs ", needs_frames ? "frames, " : "",
                   "height and width, or else data.clip");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckLoraFormats(const v1::Diffusion& options) {
  const bool is_unet = options.has_disco() || options.has_show_how_to();
  const auto others = is_unet ? std::vector<std::string>{"peft"}
                              : std::vector<std::string>{"comfyui", "diffusers", "kohya"};
  for (const std::string& format : options.lora().formats()) {
    if (format == "merged" || std::ranges::count(others, format) > 0) continue;
    return Invalid("'", format, "' is none of ", absl::StrJoin(others, ", "), " and merged",
                   is_unet ? ", which are a UNet's formats" : "");
  }
  return absl::OkStatus();
}

absl::Status CheckDiffusion(const v1::JobSpec& spec) {
  const v1::Diffusion& options = spec.diffusion();
  if (options.has_show_how_to()) VT_RETURN_IF_ERROR(CheckShowHowTo(options));
  if (options.has_disco()) VT_RETURN_IF_ERROR(CheckDisco(spec));
  VT_RETURN_IF_ERROR(CheckModels(options));
  VT_RETURN_IF_ERROR(CheckObjective(options));
  if (options.has_lora()) VT_RETURN_IF_ERROR(CheckLora(options));
  return CheckSampling(spec);
}

}  // namespace vtrain::spec
