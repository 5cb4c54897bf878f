// Scores of reconstructed frames. a, b: [N, H, W, C] in [0, 1] -> float64 [N].
#pragma once

#include <ATen/ATen.h>

namespace vtrain::eval {

// In decibels, and at most 100, so that one exact frame cannot make a mean infinite.
at::Tensor Psnr(const at::Tensor& a, const at::Tensor& b);

inline constexpr int64_t kSsimWindow = 11;

// Wang et al.'s SSIM: a Gaussian window of deviation 1.5, wherever it fits, averaged over channels.
at::Tensor Ssim(const at::Tensor& a, const at::Tensor& b);

}  // namespace vtrain::eval
