#include "worker/kernels/deterministic_attention.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/library.h>

#include "tests/support/tensors.h"

namespace vtrain::kernels {
namespace {

bool Strict() {
  return at::globalContext().deterministicAlgorithms() &&
         !at::globalContext().deterministicAlgorithmsWarnOnly();
}

// Stands in for a GPU's kernel, and reads the switch as that does.
void ThrowTheSwitch(const c10::OperatorHandle& /*op*/, torch::jit::Stack* /*stack*/) {
  throw std::domain_error(Strict() ? "strict" : "any order");
}

std::string SwitchSeenBy(const char* name, const std::function<void()>& call) {
  torch::Library stand_in = MAKE_TORCH_LIBRARY_IMPL(aten, CPU);
  stand_in.impl(name, torch::CppFunction::makeFromBoxedFunction<&ThrowTheSwitch>());
  try {
    call();
  } catch (const std::domain_error& seen) {
    return seen.what();
  }
  return "not called";
}

TEST(DeterministicAttention, OnlyTheFusedBackwardPassesSeeTheStrictSwitch) {
  UseDeterministicFusedAttention();
  UseDeterministicFusedAttention();
  const at::Tensor x = at::zeros({1, 1, 2, 8});
  const auto flash = [&] {
    at::_scaled_dot_product_flash_attention_backward(x, x, x, x, x, x, {}, {}, 2, 2, 0, false, x,
                                                     x);
  };
  const auto efficient = [&] {
    at::_scaled_dot_product_efficient_attention_backward(x, x, x, x, {}, x, x, x, x, 0,
                                                         {true, true, true, false});
  };
  EXPECT_EQ(SwitchSeenBy("_scaled_dot_product_flash_attention_backward", flash), "strict");
  EXPECT_EQ(SwitchSeenBy("_scaled_dot_product_efficient_attention_backward", efficient), "strict");
  EXPECT_FALSE(at::globalContext().deterministicAlgorithms());
}

// On a GPU, bf16 takes the flash kernel, and fp32 the memory-efficient one.
TEST(DeterministicAttention, GradientsRepeatBitForBit) {
  UseDeterministicFusedAttention();
  const at::Device device = test::BestDevice();
  for (const at::ScalarType type : {at::kBFloat16, at::kFloat}) {
    const at::Tensor x =
        at::randn({3, 1, 2, device.is_cpu() ? 64 : 4096, 64}, at::device(device).dtype(type))
            .requires_grad_();
    const auto gradient = [&] {
      const at::Tensor seen = at::scaled_dot_product_attention(x[0], x[1], x[2]);
      return torch::autograd::grad({seen.square().sum()}, {x}).front();
    };
    const at::Tensor first = gradient();
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(at::equal(gradient(), first));
  }
}

}  // namespace
}  // namespace vtrain::kernels
