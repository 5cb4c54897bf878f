#include "worker/recipes/unified/losses.h"

#include <bit>
#include <functional>
#include <vector>

#include <ATen/ATen.h>

#include "worker/dataset/plan/draws.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/unified/collate.h"
#include "worker/recipes/unified/layout.h"

namespace vtrain::recipes::unified {
namespace {

// Joins what `make` gives for each latent of the pack.
at::Tensor ForEachPicture(const data::Batch& pack, RandomKey key,
                          const std::function<at::Tensor(int64_t tokens, RandomKey own)>& make) {
  const auto pictures = pack.at(kPictures).accessor<int64_t, 2>();
  std::vector<at::Tensor> pieces;
  pieces.reserve(pictures.size(0));
  for (int64_t i = 0; i < pictures.size(0); ++i)
    pieces.push_back(make(pictures[i][0], key.With(std::bit_cast<uint64_t>(pictures[i][1]))));
  return at::cat(pieces);
}

Latents::Noise NoiseOf(const data::Batch& pack, RandomKey key) {
  return [&pack, key](const at::Tensor& like) {
    return ForEachPicture(pack, key, [&](int64_t tokens, RandomKey own) {
      return engine::Noise(like.narrow(0, 0, tokens).sizes(), own, like.options());
    });
  };
}

at::Tensor DrawLatents(const Latents& latents, const data::Batch& pack, v1::LatentNoise kind,
                       RandomKey key) {
  const Latents::Noise noise = NoiseOf(pack, key);
  if (kind == v1::LATENT_NOISE_UNSCALED)
    return latents.DrawWithUnscaledNoise(pack.at(kMoments), noise);
  return latents.Draw(pack.at(kMoments), kind == v1::LATENT_NOISE_SCALED ? noise : nullptr);
}

}  // namespace

TokenLosses LossesOf(const Networks& networks, const data::Batch& pack,
                     const vtrain::diffusion::Objective& objective, v1::LatentNoise latent_noise,
                     RandomKey key) {
  const models::lance::Model& model = networks.model();
  const at::Tensor& noised = pack.at(kNoised);
  models::lance::Pack input = PackOf(pack);
  if (pack.contains(kVisionTokens)) input.vision = pack.at(kVisionTokens);
  at::Tensor velocity =
      at::empty({0, model.config().patch_features()}, noised.options().dtype(at::kFloat));
  if (pack.contains(kMoments)) {
    const at::Tensor clean =
        DrawLatents(*networks.latents(), pack, latent_noise, key.With("posterior")).flatten(1);
    const at::Tensor quantiles =
        ForEachPicture(pack, key.With("time"), [&](int64_t tokens, RandomKey own) {
          return at::full({tokens}, dataset::Uniform(own), clean.options());
        });
    const auto of_noised = [&](const at::Tensor& all) { return all.index_select(0, noised); };
    const auto [mixed, target, timesteps] = objective.AddNoise(
        of_noised(clean), of_noised(NoiseOf(pack, key.With("noise"))(clean)), of_noised(quantiles));
    input.latents = clean.index_copy(0, noised, mixed);
    input.times =
        at::zeros_like(quantiles).index_copy_(0, noised, timesteps / vtrain::diffusion::kTimesteps);
    velocity = target;
  }
  const at::Tensor hidden = model.Hidden(input);
  const at::Tensor predicted =
      model.Velocity(hidden.index_select(0, input.latent_at.index_select(0, noised)));
  return {model.TokenLosses(hidden.index_select(0, pack.at(kPredictedAt)), pack.at(kLabels),
                            networks.vocabulary()),
          (predicted - velocity).square().mean(1)};
}

}  // namespace vtrain::recipes::unified
