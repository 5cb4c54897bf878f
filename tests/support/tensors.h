#pragma once

#include <functional>
#include <vector>

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "worker/nn/module.h"

namespace vtrain::test {

// The first GPU if there is one, with TF32 off; else the CPU.
at::Device BestDevice();

// The largest difference is at most `tolerance` times the largest expected magnitude.
testing::AssertionResult Close(const at::Tensor& actual, const at::Tensor& expected,
                               double tolerance);

// Gives each parameter a random value of its own, for a module that runs without a sharder.
void Materialize(nn::Module& module, at::Device device);

using TensorFunction = std::function<at::Tensor(const std::vector<at::Tensor>&)>;

// Holds `fast`, in float on BestDevice(), to `reference`, in double on the CPU: the result and the
// gradient of every input.
void ExpectSameForwardAndBackward(const TensorFunction& fast, const TensorFunction& reference,
                                  const std::vector<at::Tensor>& inputs);

}  // namespace vtrain::test
