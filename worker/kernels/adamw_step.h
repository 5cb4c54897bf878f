#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace vtrain::kernels {

// Flat fp32 tensors of one size. The average may be undefined.
struct AdamWTensors {
  at::Tensor values, gradients, first_moment, second_moment, average;
};

struct AdamWSettings {
  int64_t update;  // From 1.
  double rate, beta1, beta2, epsilon, weight_decay;
  double gradient_factor;  // The gradients themselves stay as they are.
  double average_weight;   // Of the new values.
};

// torch.optim.AdamW's step, and then the average's. It equals its namesake in reference.h.
void AdamWStep(const AdamWTensors& tensors, const AdamWSettings& settings);

}  // namespace vtrain::kernels
