#include "tests/support/tensors.h"

#include <torch/csrc/autograd/autograd.h>

namespace vtrain::test {
namespace {

// The result, then the gradients.
std::vector<at::Tensor> Differentiate(const TensorFunction& function,
                                      std::vector<at::Tensor> inputs, at::TensorOptions options) {
  for (at::Tensor& input : inputs) input = input.to(options).detach().requires_grad_();
  const at::Tensor result = function(inputs);
  const at::Tensor weights = at::arange(result.numel(), at::kDouble).sin().view(result.sizes());
  std::vector<at::Tensor> all = torch::autograd::grad({result}, inputs, {weights.to(options)});
  all.insert(all.begin(), result);
  return all;
}

}  // namespace

at::Device BestDevice() {
  if (!at::hasCUDA()) return at::kCPU;
  at::globalContext().setAllowTF32CuDNN(false);
  return {at::kCUDA, 0};
}

testing::AssertionResult Close(const at::Tensor& actual, const at::Tensor& expected,
                               double tolerance) {
  if (actual.sizes() != expected.sizes()) {
    return testing::AssertionFailure() << c10::str(actual.sizes(), " is not ", expected.sizes());
  }
  const at::Tensor wanted = expected.detach().cpu().to(at::kDouble);
  const auto error = (actual.detach().cpu() - wanted).abs().max().item<double>();
  const auto scale = wanted.abs().max().item<double>();
  if (error <= tolerance * scale) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << error << " on a scale of " << scale;
}

void Materialize(nn::Module& module, at::Device device) {
  for (const nn::NamedParameter& named : module.Parameters()) {
    named.parameter->value = nn::InitialValue(named, RandomKey(1)).to(device).requires_grad_();
  }
}

void ExpectSameForwardAndBackward(const TensorFunction& fast, const TensorFunction& reference,
                                  const std::vector<at::Tensor>& inputs) {
  const auto actual = Differentiate(fast, inputs, at::device(BestDevice()).dtype(at::kFloat));
  const auto expected = Differentiate(reference, inputs, at::device(at::kCPU).dtype(at::kDouble));
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_TRUE(Close(actual[i], expected[i], 1e-5))
        << (i == 0 ? "the result" : "the gradient of input " + std::to_string(i - 1));
  }
}

}  // namespace vtrain::test
