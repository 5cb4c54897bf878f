#include "worker/recipes/scores/frame_scores.h"

#include <utility>

#include "common/spec_data.h"
#include "common/spec_eval.h"
#include "common/status.h"
#include "worker/eval/image_quality.h"
#include "worker/recipes/scores/pixel_scores.h"

namespace vtrain::recipes::scores {
namespace {

using Sees = FeatureNetwork::Sees;

at::Tensor ToUnit(const at::Tensor& pixels) { return pixels.to(at::kFloat) / 255; }

}  // namespace

absl::StatusOr<std::unique_ptr<FrameScores>> FrameScores::Create(const std::string& key,
                                                                 const v1::ScoreNetworks& networks,
                                                                 const v1::JobSpec& spec) {
  std::unique_ptr<FrameScores> scores(new FrameScores());
  scores->lpips_ = LpipsNetworksOf(key + ".lpips", networks.lpips());
  std::vector<FeatureNetwork::Options> named{{key, "fid", networks.fid(), Sees::kFrames},
                                             {key, "fid_vid", networks.fid_vid(), Sees::kClips},
                                             {key, "fvd", networks.fvd(), Sees::kClips}};
  std::erase_if(named, [](const auto& options) { return options.file.empty(); });
  if (!spec::HasValidation(spec.data()) && !(named.empty() && scores->lpips_.empty())) {
    return Invalid(key, ": has no effect without data.validation");
  }
  const v1::Clip clip = spec::HeldOutClip(spec);
  scores->has_ssim_ = FitsSsim(clip.height(), clip.width());
  for (const LpipsNetwork& network : scores->lpips_) {
    VT_RETURN_IF_ERROR(network.CheckFits({clip.height(), clip.width()}));
  }
  for (const FeatureNetwork::Options& options : named) {
    VT_ASSIGN_OR_RETURN(FeatureNetwork network, FeatureNetwork::Load(options));
    VT_RETURN_IF_ERROR(network.CheckFits({clip.frames(), clip.height(), clip.width(), 3}));
    scores->features_.push_back(std::move(network));
  }
  return scores;
}

std::vector<engine::FrozenModel> FrameScores::FrozenModels() {
  std::vector<engine::FrozenModel> models;
  models.reserve(lpips_.size() + features_.size());
  for (LpipsNetwork& network : lpips_) models.push_back(network.Model());
  for (const FeatureNetwork& network : features_) models.push_back(network.Model());
  return models;
}

absl::Status FrameScores::CheckWeights() {
  for (LpipsNetwork& network : lpips_) VT_RETURN_IF_ERROR(network.CheckWeights());
  return absl::OkStatus();
}

std::vector<engine::Score> FrameScores::Scores(const std::string& prefix) const {
  std::vector<engine::Score> scores{
      {.name = "l1", .lower_is_better = true, .settings = {{"range", {0, 1}}}}, PsnrScore()};
  if (has_ssim_) scores.push_back(SsimScore());
  for (const LpipsNetwork& network : lpips_) scores.push_back(network.Score());
  for (engine::Score& score : scores) score.settings["mean_over"] = "frames";
  for (const FeatureNetwork& network : features_) scores.push_back(network.Score());
  for (engine::Score& score : scores) {
    score.name.insert(0, prefix);
    score.settings["colours"] = "rgb, rounded to 8 bits";
  }
  return scores;
}

void FrameScores::Add(const at::Tensor& real, const std::map<std::string, at::Tensor>& generated,
                      engine::Evaluation& evaluation) const {
  const media::FrameSize size{static_cast<int>(real.size(1)), static_cast<int>(real.size(2))};
  const at::Tensor target = ToUnit(real);
  for (const auto& [prefix, pixels] : generated) {
    TORCH_CHECK(pixels.sizes() == real.sizes(), "cannot score frames of ", pixels.sizes(),
                " against ", real.sizes());
    const at::Tensor frames = ToUnit(pixels);
    // Weighted by its frames, since trained clips differ in length.
    const auto add = [&](const std::string& name, bool fits, const auto& measure) {
      evaluation.weights[prefix + name] = fits ? static_cast<double>(real.size(0)) : 0;
      if (fits) evaluation.scores[prefix + name] = measure();
    };
    add("l1", true, [&] { return (frames - target).abs().mean(at::kDouble); });
    add("psnr", true, [&] { return eval::Psnr(target, frames).mean(); });
    add("ssim", has_ssim_ && FitsSsim(size.height, size.width),
        [&] { return eval::Ssim(target, frames).mean(); });
    for (const LpipsNetwork& network : lpips_) {
      add(network.Score().name, network.CheckFits(size).ok(),
          [&] { return network.Mean(target.unsqueeze(0) * 2 - 1, frames.unsqueeze(0) * 2 - 1); });
    }
  }
  for (const FeatureNetwork& network : features_) {
    if (!network.CheckFits(real.sizes()).ok()) continue;
    const at::Tensor of_real = network.Run(target);
    for (const auto& [prefix, pixels] : generated) {
      evaluation.features[prefix + network.Score().name] = {of_real, network.Run(ToUnit(pixels))};
    }
  }
}

}  // namespace vtrain::recipes::scores
