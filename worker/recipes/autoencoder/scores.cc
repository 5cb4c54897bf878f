#include "worker/recipes/autoencoder/scores.h"

#include "worker/eval/image_quality.h"
#include "worker/recipes/scores/pixel_scores.h"

namespace vtrain::recipes::autoencoder {

std::vector<engine::Score> ScoresOf(const v1::Clip& shape,
                                    const std::deque<scores::LpipsNetwork>& networks) {
  std::vector<engine::Score> all{scores::PsnrScore()};
  if (scores::FitsSsim(shape.height(), shape.width())) all.push_back(scores::SsimScore());
  for (const scores::LpipsNetwork& network : networks) all.push_back(network.Score());
  for (engine::Score& score : all) {
    score.settings.update({{"mean_over", "frames"},
                           {"colours", "rgb"},
                           {"reconstruction", "from the latent's mean; clamped, not rounded"}});
  }
  return all;
}

engine::Evaluation EvaluateClip(const Codec& codec,
                                const std::deque<scores::LpipsNetwork>& networks,
                                const at::Tensor& pixels) {
  const at::Tensor video = ToSignedUnit(pixels);
  const at::Tensor decoded = codec.Decode(codec.Latent(video)).clamp(-1, 1);
  const at::Tensor original = pixels[0].to(at::kFloat) / 255;
  const at::Tensor reconstruction = (decoded[0] + 1) / 2;
  engine::Evaluation evaluation{
      .scores = {{"psnr", eval::Psnr(original, reconstruction).mean()}},
      .sample = at::cat({pixels[0], (reconstruction * 255).round().to(at::kByte)}, 2)};
  if (scores::FitsSsim(pixels.size(2), pixels.size(3))) {
    evaluation.scores["ssim"] = eval::Ssim(original, reconstruction).mean();
  }
  for (const scores::LpipsNetwork& network : networks) {
    evaluation.scores[network.Score().name] = network.Mean(video, decoded);
  }
  return evaluation;
}

}  // namespace vtrain::recipes::autoencoder
