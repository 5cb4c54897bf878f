#include "worker/recipes/autoencoder/recipe.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/eval/image_quality.h"
#include "worker/models/registry.h"
#include "worker/recipes/autoencoder/clip_shapes.h"
#include "worker/recipes/autoencoder/loss.h"
#include "worker/recipes/autoencoder/model_spec.h"

namespace vtrain::recipes::autoencoder {
namespace {

constexpr const char* kPart = "autoencoder";

at::Tensor ToSignedUnit(const at::Tensor& pixels) { return pixels.to(at::kFloat) / 127.5 - 1; }

class AutoencoderRecipe final : public engine::Recipe {
 public:
  AutoencoderRecipe(v1::JobSpec spec, std::unique_ptr<models::VideoAutoencoder> model)
      : spec_(std::move(spec)), model_(std::move(model)) {}

  std::vector<engine::Part> Parts() override { return {{kPart, model_.get(), spec_.optimizer()}}; }

  absl::Status CheckWeights() override {
    if (checkpoint::IsHubName(source())) return absl::OkStatus();
    return InitialWeights([] { return false; }).status();
  }

  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& cancelled) override {
    if (source().empty()) return engine::PartWeights();
    VT_ASSIGN_OR_RETURN(const auto weights, ReadModelWeights(spec_.autoencoder().model(), *model_,
                                                             Parts().front().Shapes(), cancelled));
    return engine::PartWeights{{kPart, weights}};
  }

  std::vector<engine::Phase> Phases(int64_t /*step*/) const override {
    return {{"reconstruct", {kPart}}};
  }

  std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const override {
    const at::Tensor& video = cpu_batch.at("video");
    return {{"clips", video.size(0)}, {"frames", video.size(0) * video.size(1)}};
  }

  std::vector<std::string> MetricNames() const override { return {"loss", "nll", "kl"}; }

  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const v1::AutoencoderLoss& options = spec_.autoencoder().loss();
    const at::Tensor video = ToSignedUnit(inputs.batch.at("video"));
    const Posterior posterior(Encode(video));
    const at::Tensor reconstruction =
        Decode(posterior.Sample(inputs.NoiseLike(posterior.mean, "posterior")));
    const at::Tensor nll =
        NegativeLogLikelihood(video, reconstruction, options) / inputs.totals.at("frames");
    const at::Tensor kl = posterior.KlDivergence() / inputs.totals.at("clips");
    const at::Tensor loss = nll + options.kl_weight() * kl;
    return {loss, {{"loss", loss}, {"nll", nll}, {"kl", kl}}};
  }

  std::vector<std::string> ScoreNames() const override {
    if (FitsSsim()) return {"psnr", "ssim"};
    return {"psnr"};
  }

  engine::Evaluation Evaluate(const data::Batch& batch) override {
    const at::Tensor& pixels = batch.at("video");
    const at::Tensor decoded = Decode(Posterior(Encode(ToSignedUnit(pixels))).mean);
    const at::Tensor original = pixels[0].to(at::kFloat) / 255;
    const at::Tensor reconstruction = (decoded[0].clamp(-1, 1) + 1) / 2;
    engine::Evaluation evaluation{
        .scores = {{"psnr", eval::Psnr(original, reconstruction).mean()}},
        .sample = at::cat({pixels[0], (reconstruction * 255).round().to(at::kByte)}, 2)};
    if (FitsSsim()) evaluation.scores["ssim"] = eval::Ssim(original, reconstruction).mean();
    return evaluation;
  }

  absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                      const engine::PartWeights& weights) override {
    return WriteModel(files, folder, spec_.autoencoder().model(), *model_, weights.at(kPart),
                      std::nullopt);
  }

 private:
  const std::string& source() const { return spec_.autoencoder().model().from(); }

  bool FitsSsim() const {
    return std::min(spec_.data().clip().height(), spec_.data().clip().width()) >= eval::kSsimWindow;
  }

  // Only the model runs in the job's precision; the posterior and the loss are in fp32.
  at::Tensor Encode(const at::Tensor& video) const {
    return model_->Encode(video.to(engine::ComputeType(spec_.train().precision()))).to(at::kFloat);
  }
  at::Tensor Decode(const at::Tensor& latent) const {
    return model_->Decode(latent.to(engine::ComputeType(spec_.train().precision()))).to(at::kFloat);
  }

  v1::JobSpec spec_;
  std::unique_ptr<models::VideoAutoencoder> model_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<engine::Recipe>> Create(v1::JobSpec& spec,
                                                       const v1::JobSpec* resumed) {
  VT_ASSIGN_OR_RETURN(auto model,
                      BuildModel(*spec.mutable_autoencoder()->mutable_model(),
                                 resumed == nullptr ? nullptr : &resumed->autoencoder().model()));
  VT_RETURN_IF_ERROR(CheckShapes(spec, model->compression()));
  return std::make_unique<AutoencoderRecipe>(spec, std::move(model));
}

}  // namespace vtrain::recipes::autoencoder
