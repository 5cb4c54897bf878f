#include "worker/recipes/diffusion/recipe.h"

#include <array>
#include <utility>

#include "common/progress.h"
#include "common/rpc.h"
#include "common/spec_fields.h"
#include "worker/diffusion/ddpm.h"
#include "worker/diffusion/flow.h"
#include "worker/recipes/diffusion/denoiser_spec.h"
#include "worker/recipes/diffusion/fit.h"
#include "worker/recipes/diffusion/generator.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::diffusion {
namespace {

using vtrain::diffusion::Objective;

// Where held-out clips are scored, in hundredths of the range of times that is trained.
constexpr std::array kScoredTimes{10, 30, 50, 70, 90};
// Among Inputs::prompts.
constexpr size_t kEmptyPrompt = 0, kNegativePrompt = 1, kFirstSample = 2;

std::string ScoreAt(int time) { return absl::StrCat("loss_t", time); }

std::unique_ptr<Objective> ObjectiveOf(const v1::Diffusion& options) {
  if (const v1::Ddpm& ddpm = options.ddpm(); options.has_ddpm()) {
    return vtrain::diffusion::NewDdpm({ddpm.prediction() == v1::PREDICTION_V, ddpm.beta_start(),
                                       ddpm.beta_end(),
                                       ddpm.beta_schedule() == v1::BETA_SCHEDULE_SCALED_LINEAR});
  }
  const v1::Flow& flow = options.flow();
  return vtrain::diffusion::NewFlow({flow.time() == v1::TIME_DISTRIBUTION_LOGIT_NORMAL,
                                     flow.logit_mean(), flow.logit_std(), flow.shift(),
                                     flow.min_time(), flow.max_time()});
}

// With evenly spread times, so that scores do not depend on how training draws them.
v1::Diffusion ScoredObjective(const v1::Diffusion& options) {
  v1::Diffusion scored;
  if (options.has_ddpm()) {
    *scored.mutable_ddpm() = options.ddpm();
    return scored;
  }
  v1::Flow& flow = *scored.mutable_flow();
  flow.set_time(v1::TIME_DISTRIBUTION_UNIFORM);
  flow.set_shift(1);
  flow.set_min_time(options.flow().min_time());
  flow.set_max_time(options.flow().max_time());
  return scored;
}

// Both experts' LoRAs end up in one folder, and nothing else tells them apart.
std::string LoraName(const v1::Diffusion& options) {
  if (!options.has_expert()) return "lora";
  return options.expert() == v1::EXPERT_HIGH_NOISE ? "lora-high-noise" : "lora-low-noise";
}

class DiffusionRecipe final : public engine::Recipe {
 public:
  DiffusionRecipe(v1::JobSpec spec, SpecifiedDenoiser denoiser, const Denoisers& denoisers,
                  std::unique_ptr<Encoders> encoders)
      : spec_(std::move(spec)),
        options_(spec_.diffusion()),
        denoiser_(std::move(denoiser)),
        encoders_(std::move(encoders)),
        objective_(ObjectiveOf(options_)),
        scored_objective_(ObjectiveOf(ScoredObjective(options_))),
        generator_(spec_, denoiser_.model(), denoisers, *objective_, *encoders_->latents()) {}

  std::vector<engine::Part> Parts() override {
    engine::Part part{kPart, &denoiser_.model(), spec_.optimizer()};
    if (!options_.has_lora()) return {part};
    part.read_fixed = Reader();
    part.check_source = [this](const v1::JobSpec& source) {
      const v1::Lora& other = source.diffusion().lora();
      if (!other.has_alpha() || other.alpha() == options_.lora().alpha()) return absl::OkStatus();
      return Invalid("its LoRA would change in strength; set diffusion.lora.alpha to ",
                     other.alpha());
    };
    return {part};
  }

  engine::Inputs Needs() override {
    engine::Inputs inputs = encoders_->Needs(TakesFirstFrame(denoiser_.model()));
    inputs.prompts = {{""}, {options_.sampling().negative_prompt()}};
    const VideoSize size = SizeOfSamples(spec_);
    for (const v1::Prompt& prompt : options_.sampling().prompts()) {
      inputs.prompts.push_back({prompt.text(), prompt.image(), size.frames, size.frame});
    }
    return inputs;
  }

  void TakePrompts(const std::vector<absl::StatusOr<data::Batch>>& prompts) override {
    prompts_ = prompts;
  }

  absl::Status CheckWeights() override {
    for (int i = 0; const v1::Prompt& prompt : options_.sampling().prompts()) {
      const std::string key = spec::IndexKey("diffusion.sampling.prompts", i++);
      if (prompt.image().empty() || Exists(prompt.image())) continue;
      return Invalid(key, ".image: ", prompt.image(), " does not exist");
    }
    VT_RETURN_IF_ERROR(encoders_->CheckWeights());
    VT_RETURN_IF_ERROR(generator_.CheckWeights());
    return CheckLocalWeights(options_.denoiser().from(), Reader());
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    engine::PartWeights weights;
    if (options_.has_lora() || options_.denoiser().from().empty()) return weights;
    VT_ASSIGN_OR_RETURN(weights[kPart], denoiser_.Read(cancelled));
    return weights;
  }

  std::vector<engine::Phase> Phases(int64_t /*step*/) const override {
    return {{"denoise", kPart, {"loss"}}};
  }

  std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const override {
    return {{"clips", cpu_batch.begin()->second.size(0)}};
  }

  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const at::Tensor latent = encoders_->Latent(
        inputs.batch, [&](const at::Tensor& like) { return inputs.NoiseLike(like, "posterior"); });
    const at::Tensor samples = at::empty({latent.size(0)}, latent.options());
    Conditions conditions = ConditionsOf(inputs.batch);
    if (options_.caption_dropout() > 0) {
      const absl::StatusOr<data::Batch>& empty = prompts_.at(kEmptyPrompt);
      TORCH_CHECK(empty.ok(), empty.status().message());
      conditions.DropText(
          inputs.UniformLike(samples, "caption dropout") < options_.caption_dropout(),
          encoders_->Text(*empty));
    }
    if (options_.image_dropout() > 0) {
      conditions.DropImage(inputs.UniformLike(samples, "image dropout") < options_.image_dropout());
    }
    const at::Tensor loss =
        SumOfErrors(*objective_, conditions, latent, inputs.NoiseLike(latent, "noise"),
                    inputs.UniformLike(samples, "time")) /
        inputs.totals.at("clips");
    return {loss, {{"loss", loss}}};
  }

  std::vector<engine::Score> Scores() const override {
    nlohmann::json settings = nlohmann::json::parse(ToJson(ScoredObjective(options_)));
    settings.erase("from");
    std::vector<engine::Score> scores{{"loss", /*lower_is_better=*/true, settings}};
    for (const int time : kScoredTimes) scores.push_back({ScoreAt(time), true, settings});
    return scores;
  }

  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey key) override {
    const at::Tensor latent = encoders_->Latent(batch, nullptr);
    const Conditions conditions = ConditionsOf(batch);
    engine::NamedTensors scores{{"loss", at::zeros({}, latent.options())}};
    for (const int time : kScoredTimes) {
      const at::Tensor error =
          SumOfErrors(*scored_objective_, conditions, latent,
                      engine::Noise(latent.sizes(), key.With(time), latent.options()),
                      at::full({1}, time / 100.0, latent.options()));
      scores[ScoreAt(time)] = error;
      scores["loss"] += error / static_cast<double>(kScoredTimes.size());
      progress::Tick();
    }
    return {scores};
  }

  engine::Generation Generates() const override { return generator_.Describe(); }

  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device /*device*/,
                                      const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch negative, absl::StatusOr(prompts_.at(kNegativePrompt)));
    VT_ASSIGN_OR_RETURN(const data::Batch prompt,
                        absl::StatusOr(prompts_.at(kFirstSample + video)));
    return generator_.Run(ConditionsOf(prompt), encoders_->Text(negative),
                          options_.sampling().prompts(static_cast<int>(video)).seed(), cancelled);
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    return denoiser_.Write(files, folder, inputs);
  }

 private:
  engine::ReadTensors Reader() const {
    return std::bind_front(&SpecifiedDenoiser::Read, &denoiser_);
  }

  Conditions ConditionsOf(const data::Batch& batch) const {
    return Conditions::Of(batch, *encoders_, TakesFirstFrame(denoiser_.model()),
                          engine::ComputeType(spec_.train().precision()));
  }

  // Of each clip's mean squared error.
  at::Tensor SumOfErrors(const Objective& objective, const Conditions& conditions,
                         const at::Tensor& latent, const at::Tensor& noise,
                         const at::Tensor& quantiles) const {
    const auto [input, target, timesteps] = objective.AddNoise(latent, noise, quantiles);
    const at::Tensor error = conditions.Predict(denoiser_.model(), input, timesteps) - target;
    return error.square().mean() * latent.size(0);
  }

  v1::JobSpec spec_;
  const v1::Diffusion& options_;
  SpecifiedDenoiser denoiser_;
  std::unique_ptr<Encoders> encoders_;
  std::unique_ptr<Objective> objective_, scored_objective_;
  Generator generator_;
  std::vector<absl::StatusOr<data::Batch>> prompts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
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
  return std::make_unique<DiffusionRecipe>(spec, std::move(denoiser), denoisers,
                                           std::move(encoders));
}

}  // namespace vtrain::recipes::diffusion
