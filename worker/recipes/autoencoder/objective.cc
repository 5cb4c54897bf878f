#include "worker/recipes/autoencoder/objective.h"

#include <cmath>
#include <utility>

#include "worker/recipes/autoencoder/loss.h"

namespace vtrain::recipes::autoencoder {

Objective::Objective(v1::Autoencoder options, Codec codec, FrameDistance perceptual,
                     Adversary* adversary)
    : options_(std::move(options)),
      codec_(codec),
      perceptual_(options_.loss().perceptual_weight() > 0 ? std::move(perceptual) : nullptr),
      adversary_(adversary) {
  if (options_.loss().learn_logvar()) {
    log_variance_ =
        &codec_.model.AddParameter(kLogVariance, {.shape = {1}, .mean = options_.loss().logvar()});
  }
  for (const nn::NamedParameter& named : codec_.model.Parameters()) {
    if (named.name == codec_.model.last_layer()) last_layer_ = named.parameter;
  }
  TORCH_CHECK(last_layer_ != nullptr, "the model has no ", codec_.model.last_layer());
}

std::vector<std::string> Objective::Metrics(int64_t step) const {
  std::vector<std::string> names{"loss", "nll"};
  if (codec_.model.variational()) names.emplace_back("kl");
  if (perceptual_ != nullptr) names.emplace_back("perceptual");
  if (log_variance_ != nullptr) names.emplace_back(kLogVariance);
  if (options_.loss().wavelet_weight() > 0) names.emplace_back("wavelet");
  if (Judged(step)) names.insert(names.end(), {"adversarial", "adversarial_weight"});
  return names;
}

Objective::Encoded Objective::Encode(const engine::LossInputs& inputs,
                                     const at::Tensor& video) const {
  // A frozen encoder gives the latents that its users will get, without dropout.
  codec_.model.SetTraining(!options_.freeze_encoder());
  const at::Tensor encoded = codec_.Encode(video);
  codec_.model.SetTraining(true);
  if (!codec_.model.variational()) return {encoded};
  const Posterior posterior(encoded);
  return {posterior.Sample(inputs.NoiseLike(posterior.mean, "posterior")),
          posterior.KlDivergence()};
}

at::Tensor Objective::Reconstruct(const engine::LossInputs& inputs, const at::Tensor& video) const {
  const at::NoGradGuard no_grad;
  return codec_.Decode(Encode(inputs, video).latent);
}

at::Tensor Objective::NegativeLogLikelihood(const at::Tensor& error, int64_t values) const {
  if (log_variance_ == nullptr) {
    const double fixed = options_.loss().logvar();
    return error * std::exp(-fixed) + fixed * static_cast<double>(values);
  }
  const at::Tensor learned = log_variance_->value.to(at::kFloat).sum();
  return error * (-learned).exp() + learned * values;
}

engine::Loss Objective::Loss(const engine::LossInputs& inputs, const at::Tensor& video) {
  const v1::AutoencoderLoss& weights = options_.loss();
  const at::Tensor& all_clips = inputs.totals.at("clips");
  const at::Tensor& all_frames = inputs.totals.at("frames");
  const int64_t clips = video.size(0), frames = clips * video.size(1);
  const auto [latent, kl] = Encode(inputs, video);
  const nn::Tensors decoded = weights.wavelet_weight() > 0 ? codec_.DecodeWithBands(latent)
                                                           : nn::Tensors{codec_.Decode(latent)};
  const at::Tensor& reconstruction = decoded.front();

  engine::NamedTensors metrics;
  at::Tensor error = PixelError(video, reconstruction, weights.pixel_error());
  if (perceptual_ != nullptr) {
    const at::Tensor distances = PerceptualLoss(perceptual_, video, reconstruction);
    error = error + distances * weights.perceptual_weight() * video[0][0].numel();
    metrics["perceptual"] = distances / all_frames;
  }
  const at::Tensor nll = NegativeLogLikelihood(error, video.numel());
  at::Tensor loss = metrics["nll"] = nll / all_frames;
  if (log_variance_ != nullptr) {
    metrics[kLogVariance] = log_variance_->value.to(at::kFloat).sum() * clips / all_clips;
  }
  if (kl.defined()) {
    metrics["kl"] = kl / all_clips;
    loss = loss + weights.kl_weight() * metrics["kl"];
  }
  if (weights.wavelet_weight() > 0) {
    nn::Tensors errors;
    for (size_t i = 1; const at::Tensor& band : codec_.model.Bands(video)) {
      errors.push_back(PixelError(band, decoded.at(i++), v1::PIXEL_ERROR_L1));
    }
    metrics["wavelet"] = at::stack(errors).sum() / all_clips;
    loss = loss + weights.wavelet_weight() * metrics["wavelet"];
  }
  if (Judged(inputs.step)) {
    const auto [value, weight] =
        adversary_->Judge(inputs.step, reconstruction, nll / frames, last_layer_->value);
    metrics["adversarial"] = value * clips / all_clips;
    metrics["adversarial_weight"] = weight * clips / all_clips;
    loss = loss + weight * metrics["adversarial"];
  }
  if (adversary_ != nullptr && adversary_->IsTrained(inputs.step)) adversary_->Show(reconstruction);
  metrics["loss"] = loss;
  return {loss, metrics};
}

}  // namespace vtrain::recipes::autoencoder
