#include <limits>

#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

void ExpectMatchesReference(const at::Tensor& x, const at::Tensor& gamma) {
  test::ExpectSameForwardAndBackward(
      [](const auto& t) { return RmsNormSilu(t[0], t[1]); },
      [](const auto& t) { return reference::RmsNormSilu(t[0], t[1]); }, {x, gamma});
}

TEST(RmsNormSilu, AnyChannelCount) {
  at::manual_seed(1);
  for (const int64_t channels : {3, 8, 13, 32, 96, 1024}) {
    SCOPED_TRACE(channels);
    ExpectMatchesReference(at::randn({2, 3, 17, 9, channels}), at::randn({channels}));
  }
}

TEST(RmsNormSilu, StridedInput) {
  at::manual_seed(1);
  ExpectMatchesReference(at::randn({16, 50}).t(), at::randn({16}));
}

TEST(RmsNormSilu, SaturatedActivations) {
  at::manual_seed(1);
  ExpectMatchesReference(at::randn({50, 16}), 200 * at::randn({16}));
}

TEST(RmsNormSilu, ClampedNorm) {
  at::manual_seed(1);
  ExpectMatchesReference(at::zeros({4, 16}), at::randn({16}));
  ExpectMatchesReference(1e-13 * at::randn({4, 16}), at::randn({16}));
}

TEST(RmsNormSilu, KeepsNaN) {
  const at::Tensor x = at::ones({2, 8});
  x[0][3].fill_(std::numeric_limits<float>::quiet_NaN());
  const at::Tensor y = RmsNormSilu(x, at::ones({8}));
  EXPECT_TRUE(y[0].isnan().all().item<bool>());
  EXPECT_TRUE(y[1].isfinite().all().item<bool>());
}

}  // namespace
}  // namespace vtrain::kernels
