#include "worker/nn/remade.h"

#include <gtest/gtest.h>

#include "tests/support/tensors.h"

namespace vtrain::nn {
namespace {

TEST(UseAndRemake, HoldsNoMemoryUntilBackwardAndGivesTheSameGradients) {
  at::manual_seed(1);
  std::vector<at::Tensor> made;
  test::ExpectSameForwardAndBackward(
      [&](const auto& t) {
        const auto make = [&made, x = t[0]] { return made.emplace_back(x.sin()); };
        at::Tensor result =
            UseAndRemake(make, [&](const at::Tensor& sine) { return sine.mm(t[1]).tanh(); });
        EXPECT_EQ(made.size(), 1);
        EXPECT_EQ(made.front().storage().nbytes(), 0);
        return result;
      },
      [](const auto& t) { return t[0].sin().mm(t[1]).tanh(); },
      {at::randn({5, 7}), at::randn({7, 3})});
  EXPECT_EQ(made.size(), 2);
}

}  // namespace
}  // namespace vtrain::nn
