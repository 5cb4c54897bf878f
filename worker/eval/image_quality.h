// Scores of reconstructed frames. a, b: [N, H, W, C] in [0, 1] -> float64 [N].
#pragma once

#include <ATen/ATen.h>

namespace vtrain::eval {

// So that one exact frame cannot make a mean infinite.
inline constexpr double kLargestPsnr = 100;

// In decibels.
at::Tensor Psnr(const at::Tensor& a, const at::Tensor& b);

inline constexpr int64_t kSsimWindow = 11;
inline constexpr double kSsimDeviation = 1.5;
inline constexpr double kSsimK1 = 0.01;
inline constexpr double kSsimK2 = 0.03;

// Wang et al.'s SSIM: a Gaussian window, wherever it fits, averaged over channels.
at::Tensor Ssim(const at::Tensor& a, const at::Tensor& b);

}  // namespace vtrain::eval
