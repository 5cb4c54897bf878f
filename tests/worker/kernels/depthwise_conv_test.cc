#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

TEST(DepthwiseConv3d, EqualsTheReference) {
  using Shape = std::vector<int64_t>;
  const std::pair<Shape, Shape> cases[] = {
      {{2, 4, 5, 6, 19}, {19, 1, 3, 3, 3}},
      {{2, 1, 2, 1, 8}, {8, 1, 5, 5, 5}},  // Most taps lie outside the clip.
      {{1, 6, 3, 7, 3}, {3, 1, 5, 1, 3}},
  };
  at::manual_seed(1);
  for (const auto& [input, weight] : cases) {
    test::ExpectSameForwardAndBackward(
        [](const auto& in) { return DepthwiseConv3d(in[0], in[1]); },
        [](const auto& in) { return reference::DepthwiseConv3d(in[0], in[1]); },
        {at::randn(input), at::randn(weight)});
  }
}

}  // namespace
}  // namespace vtrain::kernels
