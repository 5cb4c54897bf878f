#include "worker/kernels/norms.h"

#include <limits>

#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

class NormTest : public testing::Test {
 protected:
  NormTest() { at::manual_seed(1); }
};

// x, the weight, and perhaps a bias.
void ExpectRowNormMatches(const std::vector<at::Tensor>& inputs, const RowNormOptions& options) {
  const auto with = [&](auto norm) {
    return [&, norm](const std::vector<at::Tensor>& t) {
      RowNormOptions placed = options;
      for (at::Tensor* table : {&placed.cos, &placed.signed_sin}) {
        if (table->defined()) *table = table->to(t[0].device());
      }
      return norm(t[0], t[1], t.size() > 2 ? t[2] : at::Tensor(), placed);
    };
  };
  test::ExpectSameForwardAndBackward(with(RowNorm), with(reference::RowNorm), inputs);
}

RowNormOptions AsInWansAutoencoder() { return {.least_variance = 1e-24 / 16, .silu = true}; }

TEST_F(NormTest, RowsOfAnyWidth) {
  for (const int64_t width : {3, 8, 13, 32, 96, 1024}) {
    SCOPED_TRACE(width);
    const at::Tensor x = at::randn({2, 3, 17, 9, width});
    ExpectRowNormMatches({x, at::randn({width})}, AsInWansAutoencoder());
    ExpectRowNormMatches({x + 3, at::randn({width}), at::randn({width})},
                         {.centred = true, .epsilon = 1e-2, .silu = true});
  }
}

TEST_F(NormTest, EachClipMayHaveItsOwnWeightAndBias) {
  ExpectRowNormMatches({at::randn({3, 301, 48}), at::randn({3, 1, 48}), at::randn({3, 1, 48})},
                       {.centred = true, .epsilon = 1e-6});
}

TEST_F(NormTest, RowsTurnHeadByHead) {
  for (const int64_t head : {2, 12, 24, 64}) {
    SCOPED_TRACE(head);
    const at::Tensor angles = at::randn({37, head});
    ExpectRowNormMatches({at::randn({2, 37, 4 * head}), at::randn({4 * head})},
                         {.epsilon = 1e-6, .cos = angles.cos(), .signed_sin = angles.sin()});
  }
}

TEST_F(NormTest, StridedRows) {
  ExpectRowNormMatches({at::randn({16, 50}).t(), at::randn({16})}, AsInWansAutoencoder());
}

TEST_F(NormTest, SaturatedActivations) {
  ExpectRowNormMatches({at::randn({50, 16}), 200 * at::randn({16})}, AsInWansAutoencoder());
}

TEST_F(NormTest, ClampedVariance) {
  ExpectRowNormMatches({at::zeros({4, 16}), at::randn({16})}, AsInWansAutoencoder());
  ExpectRowNormMatches({1e-13 * at::randn({4, 16}), at::randn({16})}, AsInWansAutoencoder());
}

TEST_F(NormTest, NaNStaysInItsRow) {
  const at::Tensor x = at::ones({2, 8});
  x[0][3].fill_(std::numeric_limits<float>::quiet_NaN());
  const at::Tensor y = RowNorm(x, at::ones({8}), {}, AsInWansAutoencoder());
  EXPECT_TRUE(y[0].isnan().all().item<bool>());
  EXPECT_TRUE(y[1].isfinite().all().item<bool>());
}

TEST_F(NormTest, GroupsOfAnyWidth) {
  for (const auto& [channels, groups] : {std::pair{6, 2}, {32, 32}, {40, 1}, {96, 32}}) {
    for (const bool silu : {false, true}) {
      SCOPED_TRACE(testing::Message() << channels << " in " << groups << ", silu " << silu);
      const GroupNormOptions options{groups, 1e-5, silu};
      test::ExpectSameForwardAndBackward(
          [&](const auto& t) { return GroupNorm(t[0], t[1], t[2], options); },
          [&](const auto& t) { return reference::GroupNorm(t[0], t[1], t[2], options); },
          {at::randn({2, 700, channels}), at::randn({channels}), at::randn({channels})});
    }
  }
}

TEST_F(NormTest, AGroupsLargeMeanDoesNotSwampItsVariance) {
  const at::Tensor x = at::randn({1, 4096, 16}) + 1000, one = at::ones({16}),
                   zero = at::zeros({16});
  const at::Tensor exact =
      reference::GroupNorm(x.to(at::kDouble), one.to(at::kDouble), zero.to(at::kDouble), {2, 1e-6});
  EXPECT_TRUE(test::Close(GroupNorm(x, one, zero, {2, 1e-6}), exact, 1e-4));
}

TEST_F(NormTest, AWeightThatDoesNotFitIsRefused) {
  EXPECT_THROW(RowNorm(at::ones({2, 8}), at::ones({4}), {}, {}), c10::Error);
  EXPECT_THROW(GroupNorm(at::ones({1, 2, 8}), at::ones({8}), at::ones({8}), {3, 1e-6}), c10::Error);
}

}  // namespace
}  // namespace vtrain::kernels
