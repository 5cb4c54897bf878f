// Norms that work in fp32, give their input's type, and keep only that input for backward. Each
// equals its namesake in reference.h.
#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace vtrain::kernels {

struct RowNormOptions {
  bool centred = false;  // As a layer norm is, and an RMS norm is not.
  double epsilon = 0;
  double least_variance = 0;  // A smaller one, with epsilon, counts as this.
  bool silu = false;
  // Turns each even channel of a head together with the next. Both are fp32 [tokens, head width],
  // and x is [..., tokens, C]. The even channels' sines are negated.
  at::Tensor cos, signed_sin;
};

// Over the last axis of x. The weight and any bias are [C], or [B, 1, C] for each of x's [B, L, C].
at::Tensor RowNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                   const RowNormOptions& options);

struct GroupNormOptions {
  int64_t groups;
  double epsilon;
  bool silu = false;
};

// x: [samples, positions, C]; weight, bias: [C]
at::Tensor GroupNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const GroupNormOptions& options);

}  // namespace vtrain::kernels
