// Each makes one pass in each direction, and equals its namesake in reference.h.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/kernels/activation.h"

namespace vtrain::kernels {

// activation(x), times `factor` if that is given. Backward keeps only those two.
at::Tensor Activate(const at::Tensor& x, Activation kind, const at::Tensor& factor = {});

// x + update * gate, summed in fp32. x, update: [B, L, C]; gate: [B, 1, C].
at::Tensor AddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate);

}  // namespace vtrain::kernels
