#include "worker/recipes/show_how_to/recipe.h"

#include "worker/recipes/diffusion/denoising.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/unet_lora.h"
#include "worker/recipes/shared/prompt_files.h"
#include "worker/recipes/show_how_to/checkpoint_file.h"
#include "worker/recipes/show_how_to/export.h"
#include "worker/recipes/show_how_to/networks.h"

namespace vtrain::recipes::show_how_to {
namespace {

using diffusion::OrThrow, diffusion::Predictor;

// The encoders' fields. Only a prompt has the last, which is also its view's name.
constexpr const char* kMoments = "latent_moments";
constexpr const char* kSteps = "step_tokens";
constexpr const char* kSceneTokens = "scene_tokens";
constexpr const char* kStart = "start";

// Among Inputs::prompts. The first two have a grey scene.
constexpr size_t kEmptyPrompt = 0, kNegativePrompt = 1, kFirstSample = 2;

void AddScene(const engine::RowOrigin& /*origin*/, data::Row& row) {
  row.views[kScene] = {row.media, row.window};
  row.views[kScene].window.frames = 1;
}

engine::Prompt WithoutScene(const std::string& text) {
  return {.caption = text,
          .frames = 1,
          .complete = [](const engine::Prompt::Probe& /*probe*/, data::Row& row) {
            row.views[kScene] = {};
            return absl::OkStatus();
          }};
}

engine::Prompt PromptOf(const v1::Prompt& wanted, media::FrameSize size) {
  return {.frames = wanted.steps_size(),
          .size = size,
          .frame_captions = {wanted.steps().begin(), wanted.steps().end()},
          .complete = [&wanted, size](const engine::Prompt::Probe& probe, data::Row& row) {
            VT_ASSIGN_OR_RETURN(const dataset::Track image, probe(wanted.image()));
            row.views[kScene] = row.views[kStart] = {image.media, {.size = size}};
            return absl::OkStatus();
          }};
}

struct Conditions {
  at::Tensor start;  // fp32 [B, 1, h, w, Z]: the first frame's latent.
  at::Tensor steps;  // [B, 1 or T, tokens, width]
  at::Tensor scene;  // [B, tokens, width]
};

class ShowHowToRecipe final : public diffusion::DenoisingRecipe {
 public:
  ShowHowToRecipe(v1::JobSpec job, Networks networks)
      : DenoisingRecipe(std::move(job)),
        networks_(std::move(networks)),
        sampler_(diffusion::SamplerOf(objective(), options().sampling())) {}

  std::vector<engine::Part> Parts() override {
    return {PartOf(*networks_.unet, std::bind_front(&ShowHowToRecipe::ReadUnet, this))};
  }

  engine::Inputs Needs() override {
    engine::Inputs inputs{
        .video = false,
        .encoders = {latents().ClipEncoder(kMoments), latents().ViewEncoder(kStart),
                     networks_.scene->Encoder(kSceneTokens), networks_.steps->Encoder(kSteps)},
        .prompts = {WithoutScene(""), WithoutScene(options().sampling().negative_prompt())},
        .default_caption = options().encoders().default_caption(),
        .cache = options().encoders().cache(),
        .key = "diffusion.encoders",
        .complete = AddScene};
    for (const v1::Prompt& wanted : options().sampling().prompts()) {
      inputs.prompts.push_back(PromptOf(wanted, diffusion::SizeOfSamples(spec()).frame));
    }
    return inputs;
  }

  absl::Status CheckWeights() override {
    VT_RETURN_IF_ERROR(CheckPromptsExist(options().sampling(), "diffusion.sampling"));
    VT_RETURN_IF_ERROR(CheckLocalWeights(options().from(), [this](const Cancelled& cancelled) {
      return About("diffusion.from", ReadWhole(options().from(), cancelled));
    }));
    VT_RETURN_IF_ERROR(latents().CheckWeights());
    VT_RETURN_IF_ERROR(networks_.steps->CheckWeights());
    VT_RETURN_IF_ERROR(networks_.scene->CheckWeights());
    return CheckLocalWeights(options().denoiser().from(),
                             std::bind_front(&ShowHowToRecipe::ReadUnet, this));
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    engine::PartWeights weights;
    if (options().has_lora() || options().denoiser().from().empty()) return weights;
    VT_ASSIGN_OR_RETURN(weights[diffusion::kPart], ReadUnet(cancelled));
    return weights;
  }

  engine::Generation Generates() const override {
    return {.videos = options().sampling().prompts_size(),
            .passes =
                std::ssize(sampler_->timesteps()) * diffusion::PassesInAStep(options().sampling()),
            .strips = true};
  }

  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device device,
                                      const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch negative, prompt(kNegativePrompt));
    VT_ASSIGN_OR_RETURN(const data::Batch wanted, prompt(kFirstSample + video));
    const v1::Prompt& given = options().sampling().prompts(static_cast<int>(video));
    const at::Tensor start = latents().Draw(wanted.at(kStart), nullptr);
    const diffusion::GuidedSampling sampling{
        .sampler = *sampler_,
        .shape = latents().Shape(given.steps_size(), diffusion::SizeOfSamples(spec()).frame),
        .seed = given.seed(),
        .device = device,
        .conditional = Under({start, wanted.at(kSteps), wanted.at(kSceneTokens)}),
        .guidance = options().sampling().guidance(),
        .unconditional = Under({start, negative.at(kSteps), negative.at(kSceneTokens)})};
    VT_ASSIGN_OR_RETURN(const at::Tensor latent, sampling.Run(cancelled));
    return latents().DecodeSample(latent, cancelled);
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    return diffusion::ExportUnet(
        files, folder, options(), networks_.adapters, inputs,
        [&](const std::filesystem::path& into, const checkpoint::LazyTensors& unet) {
          return WriteCheckpoint(files, into, options(), networks_, unet, inputs);
        });
  }

 private:
  Latents& latents() const { return *networks_.latents; }

  absl::StatusOr<engine::NamedTensors> ReadUnet(const Cancelled& cancelled) const {
    return ReadChecked(options().denoiser(), "diffusion.denoiser", ImporterOf(kUnetPrefix),
                       networks_.shapes, cancelled);
  }

  at::Tensor Latent(const data::Batch& batch, const Latents::Noise& noise) const override {
    return latents().Draw(batch.at(kMoments), noise);
  }

  Predictor Under(Conditions given) const {
    return [this, given = std::move(given)](const at::Tensor& latent, const at::Tensor& timesteps) {
      return networks_.unet
          ->Predict(
              {.latent = at::cat({latent, given.start.expand_as(latent)}, -1).to(type()),
               .timesteps = timesteps,
               .text = given.steps.to(type()),
               .image = given.scene.unsqueeze(1).to(type()),
               .frame_strides = at::full_like(timesteps, options().show_how_to().frame_stride())})
          .to(at::kFloat);
    };
  }

  Predictor PredictorOf(const data::Batch& batch,
                        const engine::LossInputs* training) const override {
    // It is the very draw that is noised.
    const at::Tensor latent =
        training == nullptr ? Latent(batch, nullptr) : TrainingLatent(*training);
    Conditions given{latent.narrow(1, 0, 1), batch.at(kSteps), batch.at(kSceneTokens)};
    if (training == nullptr) return Under(given);
    // One draw serves both, since guidance steers away from having neither.
    const auto dropped = [&](double share) {
      return Dropped(*training, share, "condition dropout");
    };
    const data::Batch empty = OrThrow(prompt(kEmptyPrompt));
    given.steps = at::where(dropped(options().caption_dropout()).view({-1, 1, 1, 1}),
                            empty.at(kSteps), given.steps);
    given.scene = at::where(dropped(options().image_dropout()).view({-1, 1, 1}),
                            empty.at(kSceneTokens), given.scene);
    return Under(given);
  }

  Networks networks_;
  std::unique_ptr<vtrain::diffusion::Sampler> sampler_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(Networks networks, Networks::Create(spec, resumed));
  return std::make_unique<ShowHowToRecipe>(spec, std::move(networks));
}

}  // namespace vtrain::recipes::show_how_to
