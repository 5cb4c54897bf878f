#include "worker/recipes/diffusion/wan.h"

#include <utility>

#include "worker/recipes/diffusion/denoiser_spec.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/generator.h"
#include "worker/recipes/shared/model_spec.h"
#include "worker/recipes/shared/prompt_files.h"

namespace vtrain::recipes::diffusion {
namespace {

// Among Inputs::prompts.
constexpr size_t kEmptyPrompt = 0, kNegativePrompt = 1, kFirstSample = 2;

// Both experts' LoRAs end up in one folder, and nothing else tells them apart.
std::string LoraName(const v1::Diffusion& options) {
  if (!options.has_expert()) return "lora";
  return options.expert() == v1::EXPERT_HIGH_NOISE ? "lora-high-noise" : "lora-low-noise";
}

class WanRecipe final : public DenoisingRecipe {
 public:
  WanRecipe(v1::JobSpec job, SpecifiedDenoiser denoiser, const Denoisers& denoisers,
            std::unique_ptr<Encoders> encoders)
      : DenoisingRecipe(std::move(job)),
        denoiser_(std::move(denoiser)),
        encoders_(std::move(encoders)),
        generator_(spec(), denoiser_.model(), denoisers, objective(), *encoders_->latents()) {}

  std::vector<engine::Part> Parts() override { return {PartOf(denoiser_.model(), Reader())}; }

  engine::Inputs Needs() override {
    engine::Inputs inputs = encoders_->Needs(TakesFirstFrame(denoiser_.model()));
    inputs.prompts = {{""}, {options().sampling().negative_prompt()}};
    const VideoSize size = SizeOfSamples(spec());
    for (const v1::Prompt& wanted : options().sampling().prompts()) {
      inputs.prompts.push_back({wanted.text(), wanted.image(), size.frames, size.frame});
    }
    return inputs;
  }

  absl::Status CheckWeights() override {
    VT_RETURN_IF_ERROR(CheckPromptsExist(options().sampling(), "diffusion.sampling"));
    VT_RETURN_IF_ERROR(encoders_->CheckWeights());
    VT_RETURN_IF_ERROR(generator_.CheckWeights());
    return CheckLocalWeights(options().denoiser().from(), Reader());
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    engine::PartWeights weights;
    if (options().has_lora() || options().denoiser().from().empty()) return weights;
    VT_ASSIGN_OR_RETURN(weights[kPart], denoiser_.Read(cancelled));
    return weights;
  }

  engine::Generation Generates() const override { return generator_.Describe(); }

  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device /*device*/,
                                      const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch negative, prompt(kNegativePrompt));
    VT_ASSIGN_OR_RETURN(const data::Batch wanted, prompt(kFirstSample + video));
    return generator_.Run(ConditionsOf(wanted), encoders_->Text(negative),
                          options().sampling().prompts(static_cast<int>(video)).seed(), cancelled);
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    return denoiser_.Write(files, folder, inputs);
  }

 private:
  at::Tensor Latent(const data::Batch& batch, const Latents::Noise& noise) const override {
    return encoders_->Latent(batch, noise);
  }

  Predictor PredictorOf(const data::Batch& batch,
                        const engine::LossInputs* training) const override {
    Conditions conditions = ConditionsOf(batch);
    if (training != nullptr && options().caption_dropout() > 0) {
      conditions.DropText(Dropped(*training, options().caption_dropout(), "caption dropout"),
                          encoders_->Text(OrThrow(prompt(kEmptyPrompt))));
    }
    if (training != nullptr && options().image_dropout() > 0) {
      conditions.DropImage(Dropped(*training, options().image_dropout(), "image dropout"));
    }
    return std::bind_front(&Conditions::Predict, conditions, std::cref(denoiser_.model()));
  }

  engine::ReadTensors Reader() const {
    return std::bind_front(&SpecifiedDenoiser::Read, &denoiser_);
  }

  Conditions ConditionsOf(const data::Batch& batch) const {
    return Conditions::Of(batch, *encoders_, TakesFirstFrame(denoiser_.model()), type());
  }

  SpecifiedDenoiser denoiser_;
  std::unique_ptr<Encoders> encoders_;
  Generator generator_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> CreateWan(v1::JobSpec& spec,
                                                          const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(const Denoisers denoisers, Complete(spec, resumed));
  v1::Diffusion& options = *spec.mutable_diffusion();
  const v1::Diffusion* before = resumed == nullptr ? nullptr : &resumed->diffusion();
  VT_ASSIGN_OR_RETURN(SpecifiedDenoiser denoiser,
                      SpecifiedDenoiser::Create(*options.mutable_denoiser(),
                                                before == nullptr ? nullptr : &before->denoiser(),
                                                "diffusion.denoiser", denoisers.trained));
  if (options.has_lora()) VT_RETURN_IF_ERROR(denoiser.AddLora(options.lora(), LoraName(options)));
  VT_ASSIGN_OR_RETURN(auto encoders,
                      Encoders::Create(*options.mutable_encoders(),
                                       before == nullptr ? nullptr : &before->encoders(),
                                       "diffusion.encoders", spec.train().precision()));
  VT_RETURN_IF_ERROR(CheckFit(spec, denoiser.model(), *encoders));
  return std::make_unique<WanRecipe>(spec, std::move(denoiser), denoisers, std::move(encoders));
}

}  // namespace vtrain::recipes::diffusion
