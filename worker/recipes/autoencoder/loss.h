// The terms of the autoencoder's loss, each summed over the batch.
#pragma once

#include <ATen/ATen.h>

#include "vtrain/v1/autoencoder.pb.h"

namespace vtrain::recipes::autoencoder {

// A diagonal Gaussian over latents.
struct Posterior {
  // moments: [..., 2Z].
  explicit Posterior(const at::Tensor& moments);

  at::Tensor Sample(const at::Tensor& noise) const;
  // From a standard normal.
  at::Tensor KlDivergence() const;

  at::Tensor mean;
  at::Tensor log_variance;
};

at::Tensor NegativeLogLikelihood(const at::Tensor& video, const at::Tensor& reconstruction,
                                 const v1::AutoencoderLoss& options);

}  // namespace vtrain::recipes::autoencoder
