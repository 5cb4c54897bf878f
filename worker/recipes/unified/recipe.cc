#include "worker/recipes/unified/recipe.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

#include <ATen/ATen.h>

#include "common/cancellation.h"
#include "common/spec_unified.h"
#include "common/tasks.h"
#include "worker/checkpoint/hub.h"
#include "worker/diffusion/flow.h"
#include "worker/recipes/diffusion/denoising.h"
#include "worker/recipes/shared/model_spec.h"
#include "worker/recipes/shared/prompt_files.h"
#include "worker/recipes/unified/collate.h"
#include "worker/recipes/unified/layout.h"
#include "worker/recipes/unified/losses.h"
#include "worker/recipes/unified/requests.h"
#include "worker/recipes/unified/sampler.h"
#include "worker/recipes/unified/tasks.h"

namespace vtrain::recipes::unified {
namespace {

constexpr const char* kPart = "model";
// Counts are whole numbers, so the labels' weights are summed in units of this.
constexpr double kWeightUnit = 0x1p-20;

std::string ScoreOf(v1::TaskKind kind) { return "loss_" + spec::KindName(kind); }

class UnifiedRecipe final : public engine::Recipe {
 public:
  UnifiedRecipe(v1::JobSpec spec, std::unique_ptr<Networks> networks)
      : spec_(std::move(spec)),
        networks_(std::move(networks)),
        objective_(diffusion::FlowOf(options().flow())),
        scored_objective_(vtrain::diffusion::NewFlow(
            {.min_time = options().flow().min_time(), .max_time = options().flow().max_time()})),
        sampler_(options(), *networks_) {
    for (const v1::Task& task : options().tasks()) {
      kinds_.insert(task.kind());
      losses_.insert(spec::IsUnderstanding(task.kind()) ? "text_loss" : "flow_loss");
    }
    for (int i = 0; i < options().sampling().prompts_size(); ++i) {
      (spec::AsksForText(options().sampling().prompts(i)) ? captions_ : videos_).push_back(i);
    }
  }

  std::vector<engine::Part> Parts() override {
    return {{kPart, &networks_->model(), spec_.optimizer()}};
  }

  engine::Inputs Needs() override {
    engine::Inputs inputs{.video = false,
                          .encoders = networks_->Encoders(),
                          .default_caption = options().encoders().default_caption(),
                          .cache = options().encoders().cache(),
                          .key = "unified.encoders",
                          .complete =
                              [this](const engine::RowOrigin& origin, data::Row& row) {
                                Plan plan = PlanOf(spec_, *networks_, origin.sample, origin.clip);
                                row.views = std::move(plan.views);
                                row.plan = std::move(plan);
                              },
                          .count_tokens =
                              [this](const dataset::Sample& sample, const dataset::Item& /*item*/,
                                     const dataset::Clip& clip) {
                                return LengthOf(PlanOf(spec_, *networks_, sample, clip).pieces);
                              },
                          .collate =
                              [this](std::span<const data::Row> rows) {
                                return !rows.empty() && rows.front().prompt
                                           ? Request::ToBatch(rows.front())
                                           : Collate(*networks_, rows);
                              },
                          .fullest_pack = [this] { return FullestPack(options(), *networks_); },
                          .prepare = std::bind_front(&Networks::ReadTokenizer, networks_.get())};
    for (const v1::Prompt& wanted : options().sampling().prompts())
      inputs.prompts.push_back(PromptOf(spec_, *networks_, wanted));
    return inputs;
  }

  void TakePrompts(const std::vector<absl::StatusOr<data::Batch>>& prompts) override {
    prompts_ = prompts;
  }

  absl::Status CheckWeights() override {
    VT_RETURN_IF_ERROR(CheckPromptsExist(options().sampling(), "unified.sampling"));
    if (!checkpoint::IsHubName(options().encoders().tokenizer()))
      VT_RETURN_IF_ERROR(networks_->ReadTokenizer(Never));
    if (const Latents* latents = networks_->latents()) VT_RETURN_IF_ERROR(latents->CheckWeights());
    return networks_->source().CheckWeights();
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    engine::PartWeights weights;
    if (options().model().from().empty()) return weights;
    VT_ASSIGN_OR_RETURN(weights[kPart], networks_->source().Read(cancelled));
    return weights;
  }

  std::vector<engine::Phase> Phases(int64_t /*step*/) const override {
    engine::Phase phase{"predict", kPart, {"loss", "labels", "noised_tokens"}};
    phase.metrics.insert(phase.metrics.end(), losses_.begin(), losses_.end());
    return {phase};
  }

  std::map<std::string, int64_t> Counts(const data::Batch& pack) const override {
    const auto samples = pack.at(kSamples).accessor<int64_t, 2>();
    int64_t weight = 0;
    for (int64_t i = 0; i < samples.size(0); ++i)
      weight += std::llround(std::sqrt(samples[i][1]) / kWeightUnit);
    return {{"labels", pack.at(kLabels).size(0)},
            {"label_weight", weight},
            {"noised_tokens", pack.at(kNoised).size(0)}};
  }

  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const auto [text, flow] =
        LossesOf(*networks_, inputs.batch, *objective_, options().latent_noise(), RandomKey(0));
    // A sum of nothing stays in the graph, so that every rank's backward passes every block.
    const auto total = [&](const char* name) { return inputs.totals.at(name).clamp_min(1); };
    const engine::NamedTensors means{
        {"text_loss", options().reweight_text() ? (text * inputs.batch.at(kLabelWeights)).sum() /
                                                      (total("label_weight") * kWeightUnit)
                                                : text.sum() / total("labels")},
        {"flow_loss", flow.sum() / total("noised_tokens")}};
    const at::Tensor loss = Weighed(means.at("text_loss"), means.at("flow_loss"));
    engine::NamedTensors metrics{{"loss", loss},
                                 {"labels", at::full({}, text.size(0), text.options())},
                                 {"noised_tokens", at::full({}, flow.size(0), flow.options())}};
    for (const std::string& name : losses_) metrics[name] = means.at(name);
    return {loss, metrics};
  }

  std::vector<engine::Score> Scores() const override {
    const nlohmann::json times{{"min_time", options().flow().min_time()},
                               {"max_time", options().flow().max_time()}};
    nlohmann::json weighed = times;
    weighed.update(
        {{"text_weight", options().text_weight()}, {"flow_weight", options().flow_weight()}});
    std::vector<engine::Score> scores{{"loss", /*lower_is_better=*/true, weighed}};
    for (const std::string& name : losses_) scores.push_back({name, true, times});
    for (const v1::TaskKind kind : kinds_) scores.push_back({ScoreOf(kind), true, times});
    return scores;
  }

  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey key) override {
    const auto [text, flow] =
        LossesOf(*networks_, batch, *scored_objective_, v1::LATENT_NOISE_NONE, key);
    const auto mean = [](const at::Tensor& losses) {
      return losses.sum() / std::max<int64_t>(losses.size(0), 1);
    };
    engine::Evaluation evaluation{.scores = {{"loss", Weighed(mean(text), mean(flow))},
                                             {"text_loss", mean(text)},
                                             {"flow_loss", mean(flow)}},
                                  .weights = {{"text_loss", static_cast<double>(text.size(0))},
                                              {"flow_loss", static_cast<double>(flow.size(0))}}};
    const auto samples = batch.at(kSamples).accessor<int64_t, 2>();
    for (const v1::TaskKind kind : kinds_) {
      const at::Tensor& own = spec::IsUnderstanding(kind) ? text : flow;
      evaluation.scores[ScoreOf(kind)] = mean(own);
      evaluation.weights[ScoreOf(kind)] =
          samples.size(0) > 0 && samples[0][0] == kind ? static_cast<double>(own.size(0)) : 0;
    }
    return evaluation;
  }

  engine::Generation Generates() const override {
    return {.videos = std::ssize(videos_),
            .passes = sampler_.PassesOfAVideo(),
            .fps = options().sampling().has_fps() ? options().sampling().fps()
                                                  : RateOf(spec_.data()).value(),
            .captions = std::ssize(captions_),
            .caption_passes = options().max_caption_tokens()};
  }

  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device device,
                                      const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch batch, prompts_.at(videos_.at(video)));
    return sampler_.Generate(options().sampling().prompts(videos_[video]), batch, device,
                             cancelled);
  }

  absl::StatusOr<std::string> Caption(int64_t caption, const Cancelled& cancelled) override {
    VT_ASSIGN_OR_RETURN(const data::Batch batch, prompts_.at(captions_.at(caption)));
    return sampler_.Caption(options().sampling().prompts(captions_[caption]), batch, cancelled);
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    VT_RETURN_IF_ERROR(networks_->ReadTokenizer(Never));
    return networks_->source().Write(files, folder, inputs.weights.at(kPart),
                                     networks_->chat().tokenizer());
  }

 private:
  const v1::Unified& options() const { return spec_.unified(); }

  at::Tensor Weighed(const at::Tensor& text, const at::Tensor& flow) const {
    return options().text_weight() * text + options().flow_weight() * flow;
  }

  v1::JobSpec spec_;
  std::unique_ptr<Networks> networks_;
  // Held-out samples have evenly spread times, however training draws them.
  std::unique_ptr<vtrain::diffusion::Objective> objective_, scored_objective_;
  Sampler sampler_;
  std::set<v1::TaskKind> kinds_;
  std::set<std::string> losses_;        // Those that some task has.
  std::vector<int> videos_, captions_;  // Places among the prompts.
  std::vector<absl::StatusOr<data::Batch>> prompts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(std::unique_ptr<Networks> networks, Networks::Create(spec, resumed));
  VT_RETURN_IF_ERROR(CheckRequests(spec.unified(), *networks));
  return Catching("unified.flow.", [&]() -> std::unique_ptr<engine::Recipe> {
    return std::make_unique<UnifiedRecipe>(spec, std::move(networks));
  });
}

}  // namespace vtrain::recipes::unified
