#include "worker/recipes/autoencoder/loss.h"

#include <cmath>

namespace vtrain::recipes::autoencoder {

Posterior::Posterior(const at::Tensor& moments) {
  const std::vector<at::Tensor> halves = moments.chunk(2, -1);
  mean = halves[0];
  log_variance = halves[1].clamp(-30, 20);
}

at::Tensor Posterior::Sample(const at::Tensor& noise) const {
  return mean + (0.5 * log_variance).exp() * noise;
}

at::Tensor Posterior::KlDivergence() const {
  return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum();
}

at::Tensor NegativeLogLikelihood(const at::Tensor& video, const at::Tensor& reconstruction,
                                 const v1::AutoencoderLoss& options) {
  const at::Tensor difference = reconstruction - video;
  const at::Tensor error =
      options.pixel_error() == v1::PIXEL_ERROR_L2 ? difference.square() : difference.abs();
  return error.sum() * std::exp(-options.logvar()) +
         options.logvar() * static_cast<double>(video.numel());
}

}  // namespace vtrain::recipes::autoencoder
