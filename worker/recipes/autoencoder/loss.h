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

at::Tensor PixelError(const at::Tensor& video, const at::Tensor& reconstruction,
                      v1::PixelError kind);

// The scalar `value`, as a function of `input` whose gradient is already known. It stands in for a
// network that has been differentiated against a detached copy of `input`.
at::Tensor WithGradient(const at::Tensor& value, const at::Tensor& input,
                        const at::Tensor& gradient);

}  // namespace vtrain::recipes::autoencoder
