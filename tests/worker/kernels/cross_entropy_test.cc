#include "worker/kernels/cross_entropy.h"

#include <gtest/gtest.h>

#include "tests/support/tensors.h"

namespace vtrain::kernels {
namespace {

TEST(HeadCrossEntropy, MatchesATenAtAnyChunkSize) {
  at::manual_seed(1);
  const at::Tensor labels = at::tensor({0, 36, 37, 5, -1, 5, 20}, at::kLong);
  for (const int64_t chunk : {1, 35, 70, 1000}) {
    test::ExpectSameForwardAndBackward(
        [&](const std::vector<at::Tensor>& t) {
          return HeadCrossEntropy(t[0], t[1], labels.to(t[0].device()), chunk);
        },
        [&](const std::vector<at::Tensor>& t) {
          return at::cross_entropy_loss(at::linear(t[0], t[1]),
                                        labels.masked_fill(labels == 37, -1), {},
                                        at::Reduction::None, /*ignore_index=*/-1);
        },
        {3 * at::randn({7, 6}), at::randn({37, 6})});
  }
}

TEST(HeadCrossEntropy, NoLabelsGiveGradientsOfZero) {
  const at::TensorOptions options = at::device(test::BestDevice());
  const at::Tensor rows = at::empty({0, 6}, options).requires_grad_(),
                   head = at::randn({9, 6}, options).requires_grad_();
  HeadCrossEntropy(rows, head, at::empty({0}, options.dtype(at::kLong))).sum().backward();
  EXPECT_TRUE(rows.grad().defined());
  EXPECT_TRUE(head.grad().equal(at::zeros_like(head)));
}

}  // namespace
}  // namespace vtrain::kernels
