#include "worker/recipes/diffusion/denoising.h"

#include <algorithm>
#include <array>
#include <utility>

#include "common/progress.h"
#include "common/rpc.h"
#include "common/status.h"
#include "worker/diffusion/ddpm.h"
#include "worker/diffusion/flow.h"

namespace vtrain::recipes::diffusion {
namespace {

using vtrain::diffusion::Objective;

// Where held-out clips are scored, in hundredths of the range of times that is trained.
constexpr std::array kScoredTimes{10, 30, 50, 70, 90};

std::string ScoreAt(int time) { return absl::StrCat("loss_t", time); }

std::unique_ptr<Objective> ObjectiveOf(const v1::Diffusion& options) {
  if (const v1::Ddpm& ddpm = options.ddpm(); options.has_ddpm()) {
    return vtrain::diffusion::NewDdpm({ddpm.prediction() == v1::PREDICTION_V, ddpm.beta_start(),
                                       ddpm.beta_end(),
                                       ddpm.beta_schedule() == v1::BETA_SCHEDULE_SCALED_LINEAR});
  }
  return FlowOf(options.flow());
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

// Of each clip's mean squared error.
at::Tensor SumOfErrors(const Objective& objective, const Predictor& predict,
                       const at::Tensor& latent, const at::Tensor& noise,
                       const at::Tensor& quantiles) {
  const auto [input, target, timesteps] = objective.AddNoise(latent, noise, quantiles);
  return (predict(input, timesteps) - target).square().mean() * latent.size(0);
}

// Fields that stay on the host say nothing of the device.
const at::Tensor& AnyField(const data::Batch& batch) {
  return std::ranges::find_if(
             batch, [](const auto& field) { return !field.first.starts_with(data::kOnHost); })
      ->second;
}

at::Tensor UniformForEachSample(const engine::LossInputs& inputs, std::string_view purpose) {
  const at::Tensor& field = AnyField(inputs.batch);
  return inputs.UniformLike(at::empty({field.size(0)}, field.options().dtype(at::kFloat)), purpose);
}

}  // namespace

std::unique_ptr<Objective> FlowOf(const v1::Flow& flow) {
  return vtrain::diffusion::NewFlow({flow.time() == v1::TIME_DISTRIBUTION_LOGIT_NORMAL,
                                     flow.logit_mean(), flow.logit_std(), flow.shift(),
                                     flow.min_time(), flow.max_time()});
}

DenoisingRecipe::DenoisingRecipe(v1::JobSpec spec)
    : spec_(std::move(spec)),
      objective_(ObjectiveOf(options())),
      scored_objective_(ObjectiveOf(ScoredObjective(options()))) {}

engine::Part DenoisingRecipe::PartOf(nn::Module& module, engine::ReadTensors read_base) const {
  engine::Part part{kPart, &module, spec_.optimizer()};
  if (!options().has_lora()) return part;
  part.read_fixed = std::move(read_base);
  part.check_source = [this](const v1::JobSpec& source) {
    const v1::Lora& other = source.diffusion().lora();
    if (!other.has_alpha() || other.alpha() == options().lora().alpha()) return absl::OkStatus();
    return Invalid("its LoRA would change in strength; set diffusion.lora.alpha to ",
                   other.alpha());
  };
  return part;
}

at::Tensor DenoisingRecipe::Dropped(const engine::LossInputs& inputs, double share,
                                    std::string_view purpose) {
  return UniformForEachSample(inputs, purpose) < share;
}

std::vector<engine::Phase> DenoisingRecipe::Phases(int64_t /*step*/) const {
  return {{"denoise", kPart, {"loss"}}};
}

std::map<std::string, int64_t> DenoisingRecipe::Counts(const data::Batch& cpu_batch) const {
  return {{"clips", AnyField(cpu_batch).size(0)}};
}

at::Tensor DenoisingRecipe::TrainingLatent(const engine::LossInputs& inputs) const {
  return Latent(inputs.batch,
                [&](const at::Tensor& like) { return inputs.NoiseLike(like, "posterior"); });
}

engine::Loss DenoisingRecipe::ComputeLoss(const engine::LossInputs& inputs) {
  const at::Tensor latent = TrainingLatent(inputs);
  const at::Tensor loss =
      SumOfErrors(*objective_, PredictorOf(inputs.batch, &inputs), latent,
                  inputs.NoiseLike(latent, "noise"), UniformForEachSample(inputs, "time")) /
      inputs.totals.at("clips");
  return {loss, {{"loss", loss}}};
}

std::vector<engine::Score> DenoisingRecipe::Scores() const {
  nlohmann::json settings = nlohmann::json::parse(ToJson(ScoredObjective(options())));
  settings.erase("from");
  std::vector<engine::Score> scores{{"loss", /*lower_is_better=*/true, settings}};
  for (const int time : kScoredTimes) scores.push_back({ScoreAt(time), true, settings});
  return scores;
}

engine::Evaluation DenoisingRecipe::Evaluate(const data::Batch& batch, RandomKey key) {
  const at::Tensor latent = Latent(batch, nullptr);
  const Predictor predict = PredictorOf(batch, nullptr);
  engine::NamedTensors scores{{"loss", at::zeros({}, latent.options())}};
  for (const int time : kScoredTimes) {
    const at::Tensor error =
        SumOfErrors(*scored_objective_, predict, latent,
                    engine::Noise(latent.sizes(), key.With(time), latent.options()),
                    at::full({1}, time / 100.0, latent.options()));
    scores[ScoreAt(time)] = error;
    scores["loss"] += error / static_cast<double>(kScoredTimes.size());
    progress::Tick();
  }
  return {scores};
}

}  // namespace vtrain::recipes::diffusion
