#include "worker/eval/image_quality.h"

#include <array>
#include <cmath>
#include <numeric>

namespace vtrain::eval {
namespace {

at::Tensor Blur(at::Tensor x) {
  constexpr int64_t kCentre = kSsimWindow / 2;
  std::array<double, kSsimWindow> weights{};
  for (int64_t i = 0; i < kSsimWindow; ++i) {
    weights[i] = std::exp(-0.5 * std::pow(static_cast<double>(i - kCentre) / kSsimDeviation, 2));
  }
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (const int64_t axis : {1, 2}) {
    const int64_t size = x.size(axis) - kSsimWindow + 1;
    const at::Tensor sum = at::zeros_like(x.narrow(axis, 0, size));
    for (int64_t i = 0; i < kSsimWindow; ++i) sum.add_(x.narrow(axis, i, size), weights[i] / total);
    x = sum;
  }
  return x;
}

}  // namespace

at::Tensor Psnr(const at::Tensor& a, const at::Tensor& b) {
  return (-10 * (a.to(at::kDouble) - b).square().flatten(1).mean(1).log10())
      .clamp_max(kLargestPsnr);
}

at::Tensor Ssim(const at::Tensor& a, const at::Tensor& b) {
  constexpr double kLuminance = kSsimK1 * kSsimK1;
  constexpr double kContrast = kSsimK2 * kSsimK2;
  const at::Tensor x = a.to(at::kDouble);
  const at::Tensor y = b.to(at::kDouble);
  const at::Tensor mean_x = Blur(x);
  const at::Tensor mean_y = Blur(y);
  const at::Tensor product = mean_x * mean_y;
  const at::Tensor squares = mean_x.square() + mean_y.square();
  const at::Tensor covariance = Blur(x * y) - product;
  const at::Tensor variances = Blur(x.square() + y.square()) - squares;
  const at::Tensor similarity = (2 * product + kLuminance) * (2 * covariance + kContrast) /
                                ((squares + kLuminance) * (variances + kContrast));
  return similarity.flatten(1).mean(1);
}

}  // namespace vtrain::eval
