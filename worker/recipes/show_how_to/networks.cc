#include "worker/recipes/show_how_to/networks.h"

#include <tuple>

#include "common/spec_encoders.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/models/sd_vae/config.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/unet_lora.h"
#include "worker/recipes/encoders/encoder_type.h"
#include "worker/recipes/shared/clip_sizes.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::show_how_to {
namespace {

using models::unet::DynamiCrafterConfig, models::unet::ResamplerConfig;
using nlohmann::json;

constexpr const char* kTokenizer = "hf://laion/CLIP-ViT-H-14-laion2B-s32B-b79K";

// The towers of OpenCLIP's ViT-H/14.
json ClipConfig(int width, int layers) {
  return {{"hidden_size", width},
          {"intermediate_size", 4 * width},
          {"num_hidden_layers", layers},
          {"num_attention_heads", 16},
          {"hidden_act", "gelu"}};
}

// One of the five. `published` is what its config lacks if it comes from `diffusion.from`.
struct Slot {
  v1::Model& spec;
  const v1::Model* resumed;
  std::string key;
  const char* architecture;
  json published = json::object();

  absl::StatusOr<json> Config(const std::string& whole_file) const {
    if (spec.architecture().empty()) spec.set_architecture(architecture);
    if (spec.architecture() != architecture) {
      return Invalid(key, ".architecture: must be ", architecture, " for ShowHowTo");
    }
    if (!whole_file.empty() && spec.from() == whole_file) return WithOwnKeys(published, spec, key);
    return ResolveConfig(spec, resumed, key, [](const json& /*config*/) { return ""; });
  }
};

void FillSources(v1::Diffusion& options) {
  v1::Encoders& encoders = *options.mutable_encoders();
  for (v1::Model* model :
       {encoders.mutable_autoencoder(), encoders.mutable_text(), encoders.mutable_image(),
        options.mutable_show_how_to()->mutable_resampler()}) {
    if (model->from().empty()) model->set_from(options.from());
  }
  // One that only names its architecture starts anew.
  if (v1::Model& unet = *options.mutable_denoiser();
      unet.from().empty() && unet.architecture().empty()) {
    unet.set_from(options.from());
  }
  if (const std::string& text = encoders.text().from(); encoders.tokenizer().empty()) {
    encoders.set_tokenizer(text == options.from() ? kTokenizer
                                                  : checkpoint::SourceName::Parse(text).folder);
  }
  if (options.has_lora() && !options.lora().has_alpha())
    options.mutable_lora()->set_alpha(options.lora().rank());
}

template <typename Config>
absl::StatusOr<Config> Parsed(const Slot& slot, const std::string& whole_file) {
  VT_ASSIGN_OR_RETURN(const json stated, slot.Config(whole_file));
  VT_ASSIGN_OR_RETURN(const Config config,
                      Catching(slot.key + ".config.", [&] { return Config::FromJson(stated); }));
  VT_RETURN_IF_ERROR(KeepConfig(slot.spec, config.ToJson()));
  return config;
}

absl::Status CheckWidths(const DynamiCrafterConfig& unet, const ResamplerConfig& resampler,
                         const Networks& networks) {
  const int64_t channels = networks.latents->channels();
  constexpr std::string_view kUnet = "diffusion.denoiser.config.",
                             kResampler = "diffusion.show_how_to.resampler.config.";
  for (const auto& [section, key, value, needed, source] :
       {std::tuple(kUnet, "in_channels", unet.in_channels, 2 * channels, "two latents"),
        std::tuple(kUnet, "out_channels", unet.out_channels, channels, "a latent"),
        std::tuple(kUnet, "context_dim", unet.context_dim, networks.steps->model().width(),
                   "the text encoder"),
        std::tuple(kResampler, "output_dim", resampler.output_dim, unet.context_dim,
                   "the UNet's context"),
        std::tuple(kResampler, "embedding_dim", resampler.embedding_dim,
                   networks.scene->clip().width(), "the image encoder")}) {
    if (value != needed)
      return Invalid(section, key, ": must be ", needed, ", the width of ", source, ", not ",
                     value);
  }
  return absl::OkStatus();
}

absl::Status CheckSizes(const v1::JobSpec& spec, int64_t grid) {
  const SizeCheck check = std::bind_front(&SizeRule::Check, SizeRule{1, 1, grid, grid});
  VT_RETURN_IF_ERROR(CheckClipSizes(spec, check));
  if (spec.diffusion().sampling().prompts().empty()) return absl::OkStatus();
  return check("diffusion.sampling.", 1, diffusion::SizeOfSamples(spec).frame);
}

}  // namespace

absl::StatusOr<Networks> Networks::Create(v1::JobSpec& spec, const v1::JobSpec* resumed) {
  v1::Diffusion& options = *spec.mutable_diffusion();
  v1::Encoders& encoders = *options.mutable_encoders();
  const v1::Diffusion& before =
      (resumed == nullptr ? v1::JobSpec::default_instance() : *resumed).diffusion();
  const std::string& file = options.from();
  FillSources(options);
  VT_RETURN_IF_ERROR(spec::CheckEncoders(encoders, "diffusion.encoders"));
  const at::ScalarType type = EncoderType(spec.train().precision());

  const Slot vae{*encoders.mutable_autoencoder(), &before.encoders().autoencoder(),
                 "diffusion.encoders.autoencoder", "sd_vae"};
  const Slot text{*encoders.mutable_text(), &before.encoders().text(), "diffusion.encoders.text",
                  "clip_text", ClipConfig(1024, 24)};
  Slot image{*encoders.mutable_image(), &before.encoders().image(), "diffusion.encoders.image",
             "clip_vision", ClipConfig(1280, 32)};
  image.published["patch_size"] = 14;
  VT_RETURN_IF_ERROR(Parsed<models::sd_vae::VaeConfig>(vae, file).status());
  VT_ASSIGN_OR_RETURN(const auto text_config, Parsed<models::clip::TextConfig>(text, file));
  VT_ASSIGN_OR_RETURN(const auto image_config, Parsed<models::clip::VisionConfig>(image, file));
  VT_ASSIGN_OR_RETURN(const auto resampler,
                      Parsed<ResamplerConfig>({*options.mutable_show_how_to()->mutable_resampler(),
                                               &before.show_how_to().resampler(),
                                               "diffusion.show_how_to.resampler", "resampler"},
                                              file));
  VT_ASSIGN_OR_RETURN(const auto unet,
                      Parsed<DynamiCrafterConfig>({*options.mutable_denoiser(), &before.denoiser(),
                                                   "diffusion.denoiser", "dynamicrafter"},
                                                  file));

  Networks networks;
  // Its config is whole by now, so no file is asked for it.
  const v1::Encoders complete = encoders;
  VT_ASSIGN_OR_RETURN(networks.latents, Latents::Create(encoders, &complete, "diffusion.encoders"));
  networks.steps = std::make_unique<StepEncoder>(encoders, type, text_config.ToJson());
  networks.scene = std::make_unique<SceneEncoder>(options, type, image_config.ToJson(), resampler);
  networks.unet = std::make_unique<models::unet::DynamiCrafterUnet>(unet);
  VT_RETURN_IF_ERROR(CheckWidths(unet, resampler, networks));
  VT_RETURN_IF_ERROR(
      CheckSizes(spec, networks.latents->compression().space << (unet.channel_mult.size() - 1)));
  networks.shapes = engine::ShapesOf(*networks.unet);
  VT_ASSIGN_OR_RETURN(networks.adapters, diffusion::AttachLora(*networks.unet, options));
  return networks;
}

}  // namespace vtrain::recipes::show_how_to
