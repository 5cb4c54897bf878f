#include "worker/kernels/reference.h"

#include <cmath>

namespace vtrain::kernels::reference {

at::Tensor Conv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const ConvGeometry& geometry) {
  const auto& [stride, before, after] = geometry;
  const at::Tensor padded = at::constant_pad_nd(
      x.permute({0, 4, 1, 2, 3}), {before[2], after[2], before[1], after[1], before[0], after[0]});
  return at::conv3d(padded, weight, bias, stride).permute({0, 2, 3, 4, 1});
}

at::Tensor RmsNorm(const at::Tensor& x, const at::Tensor& gamma) {
  // In fp16, squares overflow and the smallest norm is zero.
  const at::Tensor norm = at::linalg_vector_norm(x, 2, -1, /*keepdim=*/true,
                                                 at::promote_types(x.scalar_type(), at::kFloat));
  return (x / norm.clamp_min(kSmallestNorm)).to(x.scalar_type()) * (gamma * std::sqrt(x.size(-1)));
}

at::Tensor RmsNormSilu(const at::Tensor& x, const at::Tensor& gamma) {
  return at::silu(RmsNorm(x, gamma));
}

at::Tensor DepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight) {
  const Triple padding{weight.size(2) / 2, weight.size(3) / 2, weight.size(4) / 2};
  return at::conv3d(x.permute({0, 4, 1, 2, 3}), weight, {}, 1, padding, 1, /*groups=*/x.size(4))
      .permute({0, 2, 3, 4, 1});
}

at::Tensor UnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight) {
  const auto unit = [](const at::Tensor& x) {
    const at::Tensor wide = x.to(at::promote_types(x.scalar_type(), at::kFloat));
    return wide / (at::linalg_vector_norm(wide, 2, -1, /*keepdim=*/true) + kUnitEpsilon);
  };
  return ((unit(a) - unit(b)).square() * weight).sum(-1);
}

}  // namespace vtrain::kernels::reference
