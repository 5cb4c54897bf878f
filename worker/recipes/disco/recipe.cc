#include "worker/recipes/disco/recipe.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "common/cancellation.h"
#include "common/spec_data.h"
#include "common/status.h"
#include "worker/recipes/diffusion/denoising.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/disco/networks.h"
#include "worker/recipes/disco/views.h"
#include "worker/recipes/disco/weights.h"
#include "worker/recipes/scores/frame_scores.h"
#include "worker/recipes/shared/prompt_files.h"

namespace vtrain::recipes::disco {
namespace {

using diffusion::OrThrow, diffusion::Predictor;

// The encoders' fields.
constexpr const char* kTarget = "latent_moments";
constexpr const char* kBackground = "background_moments";
constexpr const char* kTokens = "reference_tokens";

// Among Inputs::prompts.
constexpr size_t kBlankPrompt = 0, kFirstSample = 1;

// Starts the scores of the target after a round trip through the autoencoder.
constexpr const char* kCeiling = "autoencoder_";

// uint8 [..., 3] -> fp32 [..., 3] in [-1, 1], with a grey hole where the person is.
at::Tensor Background(const at::Tensor& reference, const at::Tensor& mask) {
  return (reference.to(at::kFloat) / 127.5 - 1) * (1 - Foreground(mask));
}

class DiscoRecipe final : public diffusion::DenoisingRecipe {
 public:
  DiscoRecipe(v1::JobSpec job, Networks networks, std::unique_ptr<scores::FrameScores> scores)
      : DenoisingRecipe(std::move(job)),
        networks_(std::move(networks)),
        weights_(spec(), networks_),
        scores_(std::move(scores)),
        sampler_(diffusion::SamplerOf(objective(), options().sampling())) {}

  std::vector<engine::Part> Parts() override {
    engine::Part part = PartOf(*networks_.model, std::bind_front(&Weights::Read, &weights_));
    if (!options().has_lora()) part.check_source = std::bind_front(&DiscoRecipe::CheckThaw, this);
    return {part};
  }

  std::vector<engine::FrozenModel> FrozenModels() override {
    std::vector<engine::FrozenModel> models = scores_->FrozenModels();
    if (spec::HasValidation(spec().data())) models.push_back(latents().ResidentDecoder());
    return models;
  }

  engine::Inputs Needs() override {
    engine::Inputs inputs{.video = false,
                          .encoders = {latents().ClipEncoder(kTarget)},
                          .prompts = {BlankPrompt(latents().compression().space)},
                          .cache = options().encoders().cache(),
                          .key = "diffusion.encoders",
                          .complete = std::bind_front(AddViews, std::cref(disco())),
                          .evaluation_pixels = {"video", kReference}};
    if (disco().pixel_background()) {
      inputs.pixels = {kReference, kReferenceMask};
    } else {
      inputs.encoders.push_back(BackgroundEncoder());
    }
    inputs.encoders.push_back(networks_.reference->Encoder(kTokens));
    if (has_pose()) {
      inputs.pixels.emplace_back(kPose);
    } else {
      inputs.evaluation_pixels.emplace_back(kReferenceMask);
    }
    for (int i = 0; i < options().sampling().prompts_size(); ++i) {
      inputs.prompts.push_back(PromptOf(spec(), i));
    }
    return inputs;
  }

  absl::Status CheckWeights() override {
    VT_RETURN_IF_ERROR(CheckPromptsExist(options().sampling(), "diffusion.sampling"));
    VT_RETURN_IF_ERROR(scores_->CheckWeights());
    return weights_.Check();
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    engine::PartWeights weights;
    if (options().has_lora()) return weights;
    VT_ASSIGN_OR_RETURN(weights[diffusion::kPart], weights_.Read(cancelled));
    return weights;
  }

  std::vector<engine::Score> Scores() const override {
    std::vector<engine::Score> all = DenoisingRecipe::Scores();
    for (engine::Score& score : scores_->Scores()) {
      score.settings["sampling"] = {{"steps", options().sampling().steps()},
                                    {"guidance", options().sampling().guidance()},
                                    {"eta", options().sampling().eta()},
                                    {"pose_scale", disco().pose_scale()},
                                    {"background_scale", disco().background_scale()}};
      all.push_back(std::move(score));
    }
    for (engine::Score& score : scores_->Scores(kCeiling)) all.push_back(std::move(score));
    return all;
  }

  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey key) override {
    engine::Evaluation evaluation = DenoisingRecipe::Evaluate(batch, key);
    const at::Tensor target = batch.at("video")[0];
    const at::Tensor latent = OrThrow(Denoise(batch, key.With("sample").value(), Never));
    const at::Tensor prediction = OrThrow(latents().Decode(latent, Never));
    const at::Tensor ceiling = OrThrow(latents().Decode(Latent(batch, nullptr), Never));
    scores_->Add(target, {{"", prediction}, {kCeiling, ceiling}}, evaluation);
    const auto [first, second] = ShownConditions(batch);
    evaluation.sample =
        at::cat({first.expand_as(target), second.expand_as(target), target, prediction}, 2);
    return evaluation;
  }

  engine::Generation Generates() const override {
    const v1::Sampling& sampling = options().sampling();
    return {.videos = sampling.prompts_size(),
            .passes = std::ssize(sampler_->timesteps()) * diffusion::PassesInAStep(sampling),
            .fps = diffusion::RateOfSamples(spec())};
  }

  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device /*device*/,
                                      const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch wanted, prompt(kFirstSample + video));
    const uint32_t seed = options().sampling().prompts(static_cast<int>(video)).seed();
    VT_ASSIGN_OR_RETURN(const at::Tensor latent, Denoise(wanted, seed, cancelled));
    return latents().DecodeSample(latent, cancelled);
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    return weights_.Export(files, folder, inputs);
  }

 private:
  const v1::Disco& disco() const { return options().disco(); }
  bool has_pose() const { return networks_.model->has_pose(); }
  Latents& latents() const { return *networks_.latents; }

  // A thawed parameter would have empty moments and no bias correction, and so take huge steps.
  absl::Status CheckThaw(const v1::JobSpec& source) const {
    const v1::ResumeFrom& resume = spec().resume_from();
    const bool keeps_moments = !resume.checkpoint().empty() && resume.fresh_parts().empty() &&
                               resume.fresh_optimizers().empty();
    if (!keeps_moments || source.diffusion().disco().unfreeze() == disco().unfreeze()) {
      return absl::OkStatus();
    }
    return Invalid("its diffusion.disco.unfreeze differs; list ", diffusion::kPart,
                   " in fresh_optimizers");
  }

  engine::Encoder BackgroundEncoder() const {
    const int64_t side = latents().compression().space;
    return latents().PictureEncoder(kBackground, {kReference, kReferenceMask},
                                    [side](const engine::EncoderInput& input) {
                                      if (!input.views.at(0).defined())
                                        return at::zeros({side, side, 3}, input.device);
                                      return Background(input.views.at(0)[0], input.views.at(1)[0]);
                                    });
  }

  at::Tensor Latent(const data::Batch& batch, const Latents::Noise& noise) const override {
    return latents().Draw(batch.at(kTarget), noise);
  }

  Disco::Conditions ConditionsOf(const data::Batch& batch, const Latents::Noise& noise) const {
    const at::Tensor background = disco().pixel_background()
                                      ? Background(batch.at(kReference), batch.at(kReferenceMask))
                                      : latents().Draw(batch.at(kBackground), noise);
    Disco::Conditions conditions{.reference = batch.at(kTokens).to(type()),
                                 .background = background.to(type())};
    if (has_pose()) conditions.pose = (batch.at(kPose).to(at::kFloat) / 255).to(type());
    return conditions;
  }

  at::Tensor BlankTokens() const { return OrThrow(prompt(kBlankPrompt)).at(kTokens).to(type()); }

  Predictor Under(Disco::Conditions conditions) const {
    return [this, conditions = std::move(conditions)](const at::Tensor& latent,
                                                      const at::Tensor& timesteps) {
      return networks_.model->Predict(latent.to(type()), timesteps, conditions).to(at::kFloat);
    };
  }

  Predictor PredictorOf(const data::Batch& batch,
                        const engine::LossInputs* training) const override {
    if (training == nullptr) return Under(ConditionsOf(batch, nullptr));
    Disco::Conditions conditions = ConditionsOf(
        batch, [&](const at::Tensor& like) { return training->NoiseLike(like, "background"); });
    if (options().image_dropout() > 0) {
      const at::Tensor dropped = Dropped(*training, options().image_dropout(), "image dropout");
      conditions.reference =
          at::where(dropped.view({-1, 1, 1}), BlankTokens(), conditions.reference);
    }
    return Under(conditions);
  }

  // Guidance steers away from a blank reference, in the same pose and on the same background.
  absl::StatusOr<at::Tensor> Denoise(const data::Batch& batch, uint64_t seed,
                                     const Cancelled& cancelled) const {
    Disco::Conditions conditions = ConditionsOf(batch, nullptr);
    conditions.pose_scale = disco().pose_scale();
    conditions.background_scale = disco().background_scale();
    Disco::Conditions blank = conditions;
    blank.reference = BlankTokens();
    const at::IntArrayRef sizes = batch.at(has_pose() ? kPose : kReference).sizes();
    const media::FrameSize size{.height = static_cast<int32_t>(sizes[2]),
                                .width = static_cast<int32_t>(sizes[3])};
    return diffusion::GuidedSampling{.sampler = *sampler_,
                                     .shape = latents().Shape(sizes[1], size),
                                     .seed = seed,
                                     .device = conditions.reference.device(),
                                     .conditional = Under(conditions),
                                     .guidance = options().sampling().guidance(),
                                     .unconditional = Under(blank)}
        .Run(cancelled);
  }

  // The reference and the pose, or in stage 1 the reference's foreground and background.
  std::pair<at::Tensor, at::Tensor> ShownConditions(const data::Batch& batch) const {
    const at::Tensor reference = batch.at(kReference)[0];
    if (has_pose()) return {reference, batch.at(kPose)[0]};
    const at::Tensor person = Foreground(batch.at(kReferenceMask)[0]);
    const auto on_grey = [&](const at::Tensor& kept) {
      return (reference * kept + 127.5 * (1 - kept)).round().to(at::kByte);
    };
    return {on_grey(person), on_grey(1 - person)};
  }

  Networks networks_;
  Weights weights_;
  std::unique_ptr<scores::FrameScores> scores_;
  std::unique_ptr<vtrain::diffusion::Sampler> sampler_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(Networks networks, Networks::Create(spec, resumed));
  VT_ASSIGN_OR_RETURN(auto scores,
                      scores::FrameScores::Create("diffusion.disco.scores",
                                                  spec.diffusion().disco().scores(), spec));
  return std::make_unique<DiscoRecipe>(spec, std::move(networks), std::move(scores));
}

}  // namespace vtrain::recipes::disco
