#include "worker/kernels/repeat_edges.h"

#include <gtest/gtest.h>

#include "tests/support/tensors.h"

namespace vtrain::kernels {
namespace {

TEST(RepeatEdges, EqualsATensReplicationPad) {
  at::manual_seed(1);
  for (const at::Tensor& x : {at::randn({2, 3, 4, 5, 3}), at::randn({1, 1, 1, 1, 2})}) {
    test::ExpectSameForwardAndBackward(
        [](const auto& in) { return RepeatEdges(in[0], {2, 1, 0}, {0, 3, 1}); },
        [](const auto& in) {
          return at::replication_pad3d(in[0].movedim(4, 1), {0, 1, 1, 3, 2, 0}).movedim(1, 4);
        },
        {x});
  }
}

}  // namespace
}  // namespace vtrain::kernels
