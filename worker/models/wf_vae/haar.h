// WF-VAE's Haar wavelet transforms of [B, T, H, W, C]. Band j of channel c is channel j * C + c,
// and band 0 is the low one.
#pragma once

#include <ATen/ATen.h>

namespace vtrain::models::wf_vae {

// The published weights were trained with this rounding of 8^-1/2, so a round trip gains 0.03%.
inline constexpr double kHaar3dGain = 0.3536;
inline constexpr double kHaar2dGain = 0.5;

// Four bands of each frame: low, high along H, high along W, high along both.
at::Tensor Haar2d(const at::Tensor& x);
at::Tensor InverseHaar2d(const at::Tensor& bands);

// Eight bands, numbered 4 T + 2 H + W by the axes along which they are high. The first frame is
// paired with itself, so 1 + 2k frames give 1 + k.
at::Tensor Haar3d(const at::Tensor& x);
at::Tensor InverseHaar3d(const at::Tensor& bands);

}  // namespace vtrain::models::wf_vae
