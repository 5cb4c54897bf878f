#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

TEST(UnitDistance, MatchesTheReferenceAtAnyWidth) {
  at::manual_seed(1);
  for (const int64_t channels : {3, 8, 21, 64}) {
    const at::Tensor weight = at::rand({channels});
    const auto of = [&](auto distance) {
      return
          [=](const std::vector<at::Tensor>& t) { return distance(t[0], t[1], weight.to(t[0])); };
    };
    test::ExpectSameForwardAndBackward(
        of(UnitDistance), of(reference::UnitDistance),
        {at::randn({3, 200, channels}), at::randn({3, 200, channels})});
  }
}

TEST(UnitDistance, AFeatureVectorOfZerosHasAFiniteGradient) {
  for (const auto distance : {UnitDistance, reference::UnitDistance}) {
    for (const at::ScalarType type : {at::kFloat, at::kHalf}) {
      const auto options = at::device(test::BestDevice()).dtype(type);
      const at::Tensor before_relu = at::full({2, 8}, -1, options).requires_grad_();
      const at::Tensor value = distance(before_relu.relu(), at::ones({2, 8}, options),
                                        at::ones({8}, options.dtype(at::kFloat)));
      value.sum().backward();
      EXPECT_NEAR(value[0].item<float>(), 1, 1e-6);
      EXPECT_EQ(before_relu.grad().abs().sum().item<float>(), 0);
    }
  }
}

}  // namespace
}  // namespace vtrain::kernels
