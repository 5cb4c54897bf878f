#include "worker/recipes/autoencoder/scores.h"

#include <algorithm>

#include "worker/eval/image_quality.h"

namespace vtrain::recipes::autoencoder {
namespace {

bool FitsSsim(int64_t height, int64_t width) {
  return std::min(height, width) >= eval::kSsimWindow;
}

}  // namespace

std::vector<engine::Score> ScoresOf(const v1::Clip& shape, const std::deque<Perceptual>& networks) {
  std::vector<engine::Score> scores{
      {.name = "psnr", .settings = {{"range", {0, 1}}, {"at_most", eval::kLargestPsnr}}}};
  if (FitsSsim(shape.height(), shape.width())) {
    scores.push_back({.name = "ssim",
                      .settings = {{"range", {0, 1}},
                                   {"window", eval::kSsimWindow},
                                   {"gaussian_sigma", eval::kSsimDeviation},
                                   {"k1", eval::kSsimK1},
                                   {"k2", eval::kSsimK2},
                                   {"sample_covariance", false},
                                   {"region", "valid"}}});
  }
  for (const Perceptual& network : networks) scores.push_back(network.Score());
  for (engine::Score& score : scores) {
    score.settings.update({{"mean_over", "frames"},
                           {"colours", "rgb"},
                           {"reconstruction", "from the latent's mean; clamped, not rounded"}});
  }
  return scores;
}

engine::Evaluation EvaluateClip(const Codec& codec, const std::deque<Perceptual>& networks,
                                const at::Tensor& pixels) {
  const at::Tensor video = ToSignedUnit(pixels);
  const at::Tensor decoded = codec.Decode(codec.Latent(video)).clamp(-1, 1);
  const at::Tensor original = pixels[0].to(at::kFloat) / 255;
  const at::Tensor reconstruction = (decoded[0] + 1) / 2;
  engine::Evaluation evaluation{
      .scores = {{"psnr", eval::Psnr(original, reconstruction).mean()}},
      .sample = at::cat({pixels[0], (reconstruction * 255).round().to(at::kByte)}, 2)};
  if (FitsSsim(pixels.size(2), pixels.size(3))) {
    evaluation.scores["ssim"] = eval::Ssim(original, reconstruction).mean();
  }
  for (const Perceptual& network : networks) {
    evaluation.scores[network.Score().name] = network.Mean(video, decoded);
  }
  return evaluation;
}

}  // namespace vtrain::recipes::autoencoder
