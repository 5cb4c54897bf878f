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

at::Tensor RowNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                   const RowNormOptions& options) {
  // In fp16, squares overflow and the least variance is zero.
  at::Tensor y = x.to(at::promote_types(x.scalar_type(), at::kFloat));
  if (options.centred) y = y - y.mean(-1, /*keepdim=*/true);
  y = y /
      (y.square().mean(-1, /*keepdim=*/true) + options.epsilon)
          .clamp_min(options.least_variance)
          .sqrt() *
      weight;
  if (bias.defined()) y = y + bias;
  if (options.silu) y = at::silu(y);
  if (options.cos.defined()) {
    const at::Tensor heads = y.unflatten(-1, {-1, options.cos.size(1)});
    const at::Tensor swapped = heads.unflatten(-1, {-1, 2}).flip(-1).flatten(-2);
    y = (heads * options.cos.unsqueeze(1) + swapped * options.signed_sin.unsqueeze(1)).flatten(-2);
  }
  return y.to(x.scalar_type());
}

at::Tensor GroupNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const GroupNormOptions& options) {
  const at::Tensor y =
      at::group_norm(x.mT().contiguous(), options.groups, weight, bias, options.epsilon)
          .mT()
          .contiguous();
  return options.silu ? at::silu(y) : y;
}

at::Tensor Activate(const at::Tensor& x, Activation kind, const at::Tensor& factor) {
  const at::Tensor y = kind == Activation::kSilu
                           ? at::silu(x)
                           : at::gelu(x, kind == Activation::kGelu ? "none" : "tanh");
  return factor.defined() ? y * factor : y;
}

at::Tensor AddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate) {
  return at::addcmul(x, update, gate).to(x.scalar_type());
}

void AdamWStep(const AdamWTensors& tensors, const AdamWSettings& settings) {
  const at::Tensor update =
      at::full({}, settings.update, tensors.values.options().dtype(at::kFloat));
  at::_fused_adamw_({tensors.values}, {tensors.gradients * settings.gradient_factor},
                    {tensors.first_moment}, {tensors.second_moment}, {}, {update}, settings.rate,
                    settings.beta1, settings.beta2, settings.weight_decay, settings.epsilon,
                    /*amsgrad=*/false, /*maximize=*/false);
  if (tensors.average.defined()) tensors.average.lerp_(tensors.values, settings.average_weight);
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
