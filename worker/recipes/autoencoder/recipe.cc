#include "worker/recipes/autoencoder/recipe.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "common/cancellation.h"
#include "common/pattern.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/recipes/autoencoder/clip_shapes.h"
#include "worker/recipes/autoencoder/latent_statistics.h"
#include "worker/recipes/autoencoder/model_spec.h"
#include "worker/recipes/autoencoder/objective.h"
#include "worker/recipes/autoencoder/perceptual_program.h"
#include "worker/recipes/autoencoder/scores.h"

namespace vtrain::recipes::autoencoder {
namespace {

constexpr const char* kPart = "autoencoder";

class AutoencoderRecipe final : public engine::Recipe {
 public:
  AutoencoderRecipe(v1::JobSpec spec, std::unique_ptr<models::VideoAutoencoder> model,
                    std::optional<PerceptualProgram> program)
      : spec_(std::move(spec)),
        options_(spec_.autoencoder()),
        model_(std::move(model)),
        model_shapes_(engine::ShapesOf(*model_)),
        codec_{*model_, engine::ComputeType(spec_.train().precision())},
        networks_(scores::LpipsNetworksOf("autoencoder.lpips", options_.lpips())),
        program_(std::move(program)),
        adversary_(options_.has_discriminator()
                       ? std::make_unique<Adversary>(options_.discriminator(), codec_.type)
                       : nullptr),
        objective_(options_, codec_, Distance(), adversary_.get()) {}

  absl::Status CheckClips() const {
    return CheckShapes(spec_, model_->compression(), networks_, adversary_.get());
  }

  std::vector<engine::Part> Parts() override {
    std::vector<engine::Part> parts{{kPart, model_.get(), spec_.optimizer()}};
    if (!adversary_) return parts;
    if (adversary_->alternates()) {
      parts.front().updates_until = [this](int64_t step) {
        return step - adversary_->UpdatesUntil(step);
      };
    }
    parts.push_back(adversary_->Part());
    return parts;
  }

  std::vector<engine::FrozenModel> FrozenModels() override {
    std::vector<engine::FrozenModel> models;
    models.reserve(networks_.size());
    for (scores::LpipsNetwork& network : networks_) models.push_back(network.Model());
    if (program_) models.push_back(program_->Model());
    return models;
  }

  absl::Status CheckWeights() override {
    for (scores::LpipsNetwork& network : networks_) VT_RETURN_IF_ERROR(network.CheckWeights());
    return ReadWeights(Never, /*download=*/false).status();
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    return ReadWeights(cancelled, /*download=*/true);
  }

  std::vector<engine::Phase> Phases(int64_t step) const override {
    const engine::Phase own{"reconstruct", kPart, objective_.Metrics(step)};
    if (!adversary_ || !adversary_->IsTrained(step)) return {own};
    if (adversary_->alternates()) return {adversary_->Phase()};
    return {own, adversary_->Phase()};
  }

  std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const override {
    const at::Tensor& video = cpu_batch.at("video");
    return {{"clips", video.size(0)}, {"frames", video.size(0) * video.size(1)}};
  }

  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const at::Tensor video = ToSignedUnit(inputs.batch.at("video"));
    if (inputs.phase.trained_part == kPart) return objective_.Loss(inputs, video);
    if (adversary_->alternates()) adversary_->Show(objective_.Reconstruct(inputs, video));
    return adversary_->Loss(inputs, video);
  }

  std::vector<engine::Score> Scores() const override {
    return ScoresOf(spec_.data().clip(), networks_);
  }

  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey /*key*/) override {
    return EvaluateClip(codec_, networks_, batch.at("video"));
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::ExportInputs& inputs) override {
    engine::NamedTensors weights = inputs.weights.at(kPart);
    weights.erase(Objective::kLogVariance);
    std::optional<models::LatentStatistics> statistics;
    if (options_.latent_clips() > 0 && !KeepsPublishedEncoder(weights)) {
      absl::StatusOr<models::LatentStatistics> measured = Measure(weights, inputs);
      if (measured.ok()) {
        statistics = *std::move(measured);
      } else {
        inputs.notice(
            absl::StrCat("latents_mean and latents_std were not measured, and do not "
                         "describe this model: ",
                         measured.status().message()));
      }
    }
    return WriteModel(files, folder, options_.model(), *model_, std::move(weights), statistics);
  }

 private:
  FrameDistance Distance() const {
    if (program_) return program_->Distance(codec_.type);
    return options_.lpips().has_vgg() ? LpipsDistance(networks_.front().network(), codec_.type)
                                      : nullptr;
  }

  absl::StatusOr<engine::PartWeights> ReadWeights(const Cancelled& cancelled, bool download) {
    const auto wanted = [&](const std::string& from) {
      return !from.empty() && (download || !checkpoint::IsHubName(from));
    };
    engine::PartWeights weights;
    if (wanted(options_.model().from())) {
      VT_ASSIGN_OR_RETURN(weights[kPart],
                          ReadModelWeights(options_.model(), *model_, model_shapes_, cancelled));
    }
    if (wanted(options_.discriminator().from())) {
      VT_ASSIGN_OR_RETURN(weights[Adversary::kPart], adversary_->ReadWeights(cancelled));
    }
    return weights;
  }

  // Then other models rely on the statistics that came with it.
  bool KeepsPublishedEncoder(const engine::NamedTensors& weights) const {
    const auto in_whole_encoder = [&](const auto& holds) {
      return std::ranges::all_of(model_shapes_, [&](const auto& entry) {
        return !InEncoder(entry.first) || holds(entry.first);
      });
    };
    const auto frozen = [&](const std::string& name) {
      return MatchesAny(spec_.optimizer().freeze(), name);
    };
    if (options_.model().from().empty() || !in_whole_encoder(frozen)) return false;
    if (spec_.init_from().empty() && spec_.resume_from().checkpoint().empty()) return true;
    // The run that this one started from may have trained it.
    const auto published = ReadModelWeights(options_.model(), *model_, model_shapes_, Never);
    return !published.ok() || in_whole_encoder([&](const std::string& name) {
      return published->contains(name) &&
             published->at(name).to(at::kFloat).equal(weights.at(name));
    });
  }

  // They are not worth a model, so even a lack of memory is only reported.
  absl::StatusOr<models::LatentStatistics> Measure(const engine::NamedTensors& weights,
                                                   const engine::ExportInputs& inputs) const try {
    v1::Model same = options_.model();
    VT_ASSIGN_OR_RETURN(const auto unsharded, BuildModel(same, &options_.model()));
    return MeasureLatents({*unsharded, codec_.type}, weights, inputs, options_.latent_clips());
  } catch (const c10::Error& error) {
    return absl::InternalError(error.what_without_backtrace());
  }

  v1::JobSpec spec_;
  const v1::Autoencoder& options_;
  std::unique_ptr<models::VideoAutoencoder> model_;
  checkpoint::NamedShapes model_shapes_;  // Without the objective's own parameter.
  Codec codec_;
  std::deque<scores::LpipsNetwork> networks_;
  std::optional<PerceptualProgram> program_;
  std::unique_ptr<Adversary> adversary_;
  Objective objective_;
};

// As patterns in the spec, so that the engine's rules for frozen parameters hold for it too.
void FreezeEncoder(models::VideoAutoencoder& model, v1::Optimizer& optimizer) {
  for (const nn::NamedParameter& named : model.Parameters()) {
    if (!InEncoder(named.name) || MatchesAny(optimizer.freeze(), named.name)) continue;
    optimizer.add_freeze(named.name.substr(0, named.name.find('.')) + ".*");
  }
}

absl::Status CheckLosses(const v1::JobSpec& spec, const models::VideoAutoencoder& model) {
  const v1::Autoencoder& options = spec.autoencoder();
  const std::string& name = options.model().architecture();
  if (options.loss().kl_weight() > 0 && !model.variational()) {
    return Invalid("autoencoder.loss.kl_weight: must be 0, since ", name, " has no posterior");
  }
  if (options.loss().wavelet_weight() > 0 && !model.has_bands()) {
    return Invalid("autoencoder.loss.wavelet_weight: ", name, " predicts no wavelet bands");
  }
  if (options.discriminator().adaptive() &&
      MatchesAny(spec.optimizer().freeze(), model.last_layer())) {
    return Invalid("autoencoder.discriminator.adaptive: needs the gradient of ", model.last_layer(),
                   ", which is frozen; set it to false");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(auto model,
                      BuildModel(*spec.mutable_autoencoder()->mutable_model(),
                                 resumed == nullptr ? nullptr : &resumed->autoencoder().model()));
  if (spec.autoencoder().freeze_encoder()) FreezeEncoder(*model, *spec.mutable_optimizer());
  VT_RETURN_IF_ERROR(CheckLosses(spec, *model));
  std::optional<PerceptualProgram> program;
  if (!spec.autoencoder().loss().perceptual_program().empty()) {
    VT_ASSIGN_OR_RETURN(program, PerceptualProgram::Load(spec));
  }
  auto recipe = std::make_unique<AutoencoderRecipe>(spec, std::move(model), std::move(program));
  VT_RETURN_IF_ERROR(recipe->CheckClips());
  return recipe;
}

}  // namespace vtrain::recipes::autoencoder
