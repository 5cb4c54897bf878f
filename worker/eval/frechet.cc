#include "worker/eval/frechet.h"

#include <algorithm>

#include "common/status.h"

namespace vtrain::eval {
namespace {

struct Normal {
  at::Tensor mean;    // [D]
  at::Tensor factor;  // [D, rank]; times its transpose, it is the covariance.
};

absl::StatusOr<Normal> Fit(const at::Tensor& device_sums) {
  const at::Tensor sums = device_sums.cpu();
  const auto count = sums[0][0].item<int64_t>();
  if (count < 2) {
    return Invalid("the Fréchet distance needs two samples or more in each set, not ", count);
  }
  if (!sums.isfinite().all().item<bool>()) {
    return Invalid("the Fréchet distance needs finite features, but some are not");
  }
  const at::Tensor mean = sums[0].slice(0, 1) / count;
  const at::Tensor products = sums.slice(0, 1).slice(1, 1);
  const auto [values, vectors] =
      at::linalg_eigh((products - count * at::outer(mean, mean)) / (count - 1));
  // The smaller eigenvalues are rounding errors, which their roots would magnify.
  const int64_t rank = std::min(count - 1, mean.size(0));
  return Normal{mean, vectors.slice(1, -rank) * values.slice(0, -rank).clamp_min(0).sqrt()};
}

}  // namespace

at::Tensor FeatureSums(const at::Tensor& features) {
  TORCH_CHECK(features.dim() == 2 && features.size(1) > 0,
              "expected a row of features for each sample, not the shape ", features.sizes());
  const at::Tensor rows = at::constant_pad_nd(features.detach().to(at::kDouble), {1, 0}, 1);
  return rows.t().mm(rows);
}

absl::StatusOr<double> FrechetDistance(const at::Tensor& sums_a, const at::Tensor& sums_b) {
  if (sums_a.sizes() != sums_b.sizes()) {
    return Invalid("the Fréchet distance needs features of one width, not of ", sums_a.size(0) - 1,
                   " and ", sums_b.size(0) - 1);
  }
  VT_ASSIGN_OR_RETURN(const Normal a, Fit(sums_a));
  VT_ASSIGN_OR_RETURN(const Normal b, Fit(sums_b));
  // The trace of the root of the covariances' product, without that root, which is ill-conditioned
  // where they are singular.
  const at::Tensor shared = at::linalg_svdvals(a.factor.t().mm(b.factor)).sum();
  const at::Tensor distance = (a.mean - b.mean).square().sum() + a.factor.square().sum() +
                              b.factor.square().sum() - 2 * shared;
  return std::max(0.0, distance.item<double>());
}

}  // namespace vtrain::eval
