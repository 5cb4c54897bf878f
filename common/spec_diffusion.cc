#include "common/spec_diffusion.h"

#include <algorithm>
#include <array>

#include "common/spec_encoders.h"
#include "common/spec_fields.h"
#include "common/spec_model.h"
#include "common/status.h"

namespace vtrain::spec {
namespace {

absl::Status CheckModels(const v1::Diffusion& options) {
  if (options.from().empty() || !options.denoiser().architecture().empty()) {
    VT_RETURN_IF_ERROR(CheckModel("diffusion.denoiser", options.denoiser()));
  }
  if (!options.from().empty()) return absl::OkStatus();
  if (options.has_expert()) return Invalid("diffusion.expert: needs diffusion.from");
  if (!options.encoders().has_autoencoder() || !options.encoders().has_text()) {
    return Invalid("diffusion.encoders: needs 'autoencoder' and 'text', or else diffusion.from");
  }
  return CheckEncoders(options.encoders(), "diffusion.encoders");
}

absl::Status CheckObjective(const v1::Diffusion& options) {
  if (options.has_flow() && options.has_ddpm()) {
    return Invalid("diffusion.ddpm: give this or diffusion.flow, not both");
  }
  const v1::Flow& flow = options.flow();
  for (const char* name : {"logit_mean", "logit_std"}) {
    if (flow.time() == v1::TIME_DISTRIBUTION_UNIFORM && !IsDefault(flow, name)) {
      return Invalid("diffusion.flow.", name, ": has no effect on uniform times");
    }
  }
  if (flow.has_max_time() && flow.min_time() >= flow.max_time()) {
    return Invalid("diffusion.flow.min_time: must be below max_time, ", flow.max_time());
  }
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
  constexpr std::array kFormats{"comfyui", "diffusers", "kohya", "merged"};
  if (options.denoiser().from().empty() && !options.denoiser().architecture().empty()) {
    return Invalid("diffusion.lora: needs a trained model, but diffusion.denoiser has no 'from'");
  }
  if (!options.denoiser().allow_missing().empty()) {
    return Invalid(
        "diffusion.denoiser.allow_missing: under a LoRA, those tensors would stay random");
  }
  for (const std::string& format : options.lora().formats()) {
    if (std::ranges::count(kFormats, format) > 0) continue;
    return Invalid("diffusion.lora.formats: '", format,
                   "' is none of comfyui, diffusers, kohya and merged");
  }
  return absl::OkStatus();
}

absl::Status CheckSampling(const v1::JobSpec& spec) {
  const v1::Sampling& sampling = spec.diffusion().sampling();
  if (!IsDefault(spec.eval(), "samples")) {
    return Invalid("eval.samples: this recipe's samples are diffusion.sampling.prompts");
  }
  if (sampling.guidance() == 1 && !sampling.negative_prompt().empty()) {
    return Invalid("diffusion.sampling.negative_prompt: has no effect with a guidance of 1");
  }
  const bool sized = sampling.has_frames() && sampling.has_height() && sampling.has_width();
  if (!sampling.prompts().empty() && !sized && !spec.data().clip().has_frames()) {
    return Invalid("diffusion.sampling: needs frames, height and width, or else data.clip");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckDiffusion(const v1::JobSpec& spec) {
  const v1::Diffusion& options = spec.diffusion();
  VT_RETURN_IF_ERROR(CheckModels(options));
  VT_RETURN_IF_ERROR(CheckObjective(options));
  if (options.has_lora()) VT_RETURN_IF_ERROR(CheckLora(options));
  return CheckSampling(spec);
}

}  // namespace vtrain::spec
