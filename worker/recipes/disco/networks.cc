#include "worker/recipes/disco/networks.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/pattern.h"
#include "common/spec_encoders.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/autoencoder/model_spec.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/pipeline.h"
#include "worker/recipes/diffusion/unet_lora.h"
#include "worker/recipes/shared/clip_sizes.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::disco {
namespace {

using models::unet::SdUnetConfig;

constexpr const char* kArchitecture = "sd_unet";

std::string Recognise(const nlohmann::json& config) {
  const std::string name = TextOf(config, "_class_name");
  if (name.empty()) return "";
  if (name == "UNet2DConditionModel") return kArchitecture;
  throw std::invalid_argument("holds a " + name + ", not Stable Diffusion's UNet");
}

absl::StatusOr<SdUnetConfig> UnetConfig(v1::Diffusion& options, const v1::Diffusion* resumed,
                                        const std::string& stand_in) {
  const std::string key = "diffusion.denoiser";
  v1::Model& spec = *options.mutable_denoiser();
  VT_ASSIGN_OR_RETURN(const nlohmann::json stated,
                      ResolveConfig(spec, resumed == nullptr ? nullptr : &resumed->denoiser(), key,
                                    Recognise, stand_in));
  if (spec.architecture() != kArchitecture) {
    return Invalid(key, ".architecture: must be ", kArchitecture, " for DisCo");
  }
  VT_ASSIGN_OR_RETURN(SdUnetConfig config,
                      Catching(key + ".config.", [&] { return SdUnetConfig::FromJson(stated); }));
  if (config.trunk.temporal) {
    return Invalid(key, ".config.down_block_types: must be 2D; set diffusion.disco.temporal");
  }
  VT_RETURN_IF_ERROR(KeepConfig(spec, config.ToJson()));
  config.trunk.temporal = options.disco().temporal();
  return config;
}

absl::StatusOr<std::unique_ptr<Latents>> LatentsOf(v1::Diffusion& options,
                                                   const v1::Diffusion* resumed) {
  // Stable Diffusion 1's, whose configs are older than the key.
  constexpr double kUsualScale = 0.18215;
  const std::string key = "diffusion.encoders.autoencoder";
  const v1::Encoders* before = resumed == nullptr ? nullptr : &resumed->encoders();
  v1::Model& spec = *options.mutable_encoders()->mutable_autoencoder();
  VT_ASSIGN_OR_RETURN(
      const nlohmann::json stated,
      autoencoder::StatedConfig(spec, before == nullptr ? nullptr : &before->autoencoder(), key));
  if (spec.architecture() != "sd_vae") return Invalid(key, ": must be an sd_vae for DisCo");
  if (stated.value("scaling_factor", nlohmann::json()).is_null()) {
    (*spec.mutable_config()->mutable_fields())["scaling_factor"].set_number_value(kUsualScale);
  }
  return Latents::Create(*options.mutable_encoders(), before, "diffusion.encoders");
}

absl::Status CheckWidths(const SdUnetConfig& unet, const Networks& networks) {
  const int64_t channels = networks.latents->channels();
  if (unet.trunk.in_channels != channels || unet.out_channels != channels) {
    return Invalid("diffusion.encoders.autoencoder: its latents have ", channels,
                   " channels, but the denoiser takes ", unet.trunk.in_channels, " and gives ",
                   unet.out_channels);
  }
  const int64_t width = networks.reference->model().projected_width();
  if (width == unet.trunk.cross_attention_dim) return absl::OkStatus();
  return Invalid("diffusion.encoders.image: its projection_dim is ", width,
                 ", but the denoiser's cross_attention_dim is ", unet.trunk.cross_attention_dim);
}

absl::Status CheckSizes(const v1::JobSpec& spec, int64_t compression) {
  const bool stills = spec.diffusion().disco().stage() == 1;
  const auto check = [&](const std::string& prefix, int64_t frames, media::FrameSize size) {
    if (stills && frames > 1) {
      return Invalid(prefix, "frames: must be 1, since stage 1 learns from single pictures");
    }
    return SizeRule{1, 1, compression, compression}.Check(prefix, frames, size);
  };
  VT_RETURN_IF_ERROR(CheckClipSizes(spec, check));
  if (spec.diffusion().sampling().prompts().empty()) return absl::OkStatus();
  const diffusion::VideoSize samples = diffusion::SizeOfSamples(spec);
  return check("diffusion.sampling.", samples.frames, samples.frame);
}

// The pattern of the UNet's parameters that train.
const char* Unfrozen(v1::Unfreeze choice) {
  switch (choice) {
    case v1::UNFREEZE_NONE:
      return "";
    case v1::UNFREEZE_CROSS_ATTENTION_KV:
      return "*.attn2.to_[kv].*";
    case v1::UNFREEZE_CROSS_ATTENTION:
      return "*.attn2.*";
    case v1::UNFREEZE_TRANSFORMER_BLOCKS:
      return "*.transformer_blocks.*";
    default:
      return "*";
  }
}

absl::Status ChooseWhatTrains(const v1::JobSpec& spec, Networks& networks) {
  const v1::Diffusion& options = spec.diffusion();
  VT_ASSIGN_OR_RETURN(networks.adapters, diffusion::AttachLora(*networks.model, options));
  if (networks.adapters) return absl::OkStatus();
  for (const nn::NamedParameter& named : networks.model->unet().Parameters()) {
    named.parameter->frozen |= !Matches(Unfrozen(options.disco().unfreeze()), named.name);
  }
  const auto trains = [&](const nn::NamedParameter& named) {
    return !named.parameter->frozen && !MatchesAny(spec.optimizer().freeze(), named.name);
  };
  if (std::ranges::any_of(networks.model->Parameters(), trains)) return absl::OkStatus();
  return Invalid("optimizer.freeze: leaves nothing to train, with this diffusion.disco.unfreeze");
}

}  // namespace

absl::StatusOr<Networks> Networks::Create(v1::JobSpec& spec, const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(const diffusion::Denoisers denoisers, diffusion::Complete(spec, resumed));
  v1::Diffusion& options = *spec.mutable_diffusion();
  const v1::Diffusion* before = resumed == nullptr ? nullptr : &resumed->diffusion();
  VT_RETURN_IF_ERROR(spec::CheckEncoders(options.encoders(), "diffusion.encoders"));
  Networks networks;
  VT_ASSIGN_OR_RETURN(const SdUnetConfig unet, UnetConfig(options, before, denoisers.trained));
  VT_ASSIGN_OR_RETURN(networks.latents, LatentsOf(options, before));
  VT_ASSIGN_OR_RETURN(networks.reference, ReferenceEncoder::Create(options, before));
  VT_RETURN_IF_ERROR(CheckWidths(unet, networks));
  const int64_t compression = networks.latents->compression().space;
  VT_RETURN_IF_ERROR(CheckSizes(spec, compression));
  const v1::Disco& disco = options.disco();
  networks.model = std::make_unique<Disco>(Disco::Options{
      .unet = unet,
      .pose = disco.stage() == 2,
      .pixel_background = disco.pixel_background(),
      .token_width = disco.pooled_reference() ? 0 : networks.reference->model().width(),
      .compression = compression});
  networks.shapes = engine::ShapesOf(*networks.model);
  VT_RETURN_IF_ERROR(ChooseWhatTrains(spec, networks));
  return networks;
}

}  // namespace vtrain::recipes::disco
