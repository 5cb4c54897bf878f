// The Fréchet distance between normal distributions that are fitted to two sets of features, as in
// FID and FVD.
#pragma once

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

namespace vtrain::eval {

// features: [N, D], where N may be 0 -> float64 [D + 1, D + 1], on their device: the sum of the
// outer products of (1, feature), which holds the count and the features' sum too. Those of batches
// and of ranks add up to the whole set's.
at::Tensor FeatureSums(const at::Tensor& features);

// Of two results of FeatureSums, with covariances divided by N - 1. There may be fewer samples than
// dimensions. Fails if a set has fewer than two samples, or a feature that is not finite.
absl::StatusOr<double> FrechetDistance(const at::Tensor& sums_a, const at::Tensor& sums_b);

}  // namespace vtrain::eval
