#include <random>

#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include "tests/support/tensors.h"
#include "worker/kernels/ops.h"
#include "worker/kernels/portable_conv.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

struct Case {
  std::vector<int64_t> input;
  std::vector<int64_t> weight;
  ConvGeometry geometry;
};

void ExpectMatchesReference(const Case& c) {
  SCOPED_TRACE(c10::str("input ", at::IntArrayRef(c.input), ", weight ", at::IntArrayRef(c.weight),
                        ", stride ", at::IntArrayRef(c.geometry.stride), ", padding ",
                        at::IntArrayRef(c.geometry.pad_before), " and ",
                        at::IntArrayRef(c.geometry.pad_after)));
  at::manual_seed(1);
  const std::vector inputs{at::randn(c.input), at::randn(c.weight), at::randn({c.weight[0]})};
  for (const auto conv : {Conv3d, PortableConv3d}) {
    test::ExpectSameForwardAndBackward(
        [&](const auto& t) { return conv(t[0], t[1], t[2], c.geometry); },
        [&](const auto& t) { return reference::Conv3d(t[0], t[1], t[2], c.geometry); }, inputs);
  }
}

constexpr ConvGeometry kCausal{.pad_before = {2, 1, 1}, .pad_after = {0, 1, 1}};

TEST(Conv3d, Causal) {
  for (const int64_t frames : {1, 2, 3, 5}) {
    ExpectMatchesReference({{2, frames, 6, 7, 16}, {24, 16, 3, 3, 3}, kCausal});
  }
}

TEST(Conv3d, ToAndFromPixels) {
  ExpectMatchesReference({{2, 5, 8, 8, 3}, {16, 3, 3, 3, 3}, kCausal});
  ExpectMatchesReference({{2, 5, 8, 8, 16}, {3, 16, 3, 3, 3}, kCausal});
}

TEST(Conv3d, OnePixelFrames) {
  ExpectMatchesReference({{1, 2, 1, 1, 32}, {32, 32, 3, 3, 3}, kCausal});
}

TEST(Conv3d, StridedInSpaceWithPaddingAtTheEnd) {
  ExpectMatchesReference(
      {{2, 3, 8, 6, 8}, {8, 8, 1, 3, 3}, {.stride = {1, 2, 2}, .pad_after = {0, 1, 1}}});
}

TEST(Conv3d, StridedInTime) {
  ExpectMatchesReference({{2, 5, 4, 4, 8}, {8, 8, 3, 1, 1}, {.stride = {2, 1, 1}}});
}

TEST(Conv3d, Pointwise) { ExpectMatchesReference({{2, 3, 4, 5, 6}, {7, 6, 1, 1, 1}, {}}); }

TEST(Conv3d, TheGradientOfItsInputCanBeDifferentiated) {
  const ConvGeometry geometry{.stride = {1, 2, 2}, .pad_before = {2, 1, 1}, .pad_after = {0, 1, 1}};
  const auto input_gradient = [&](auto conv) {
    return [=](const std::vector<at::Tensor>& t) {
      const at::Tensor y = conv(t[0], t[1], {}, geometry);
      return torch::autograd::grad({y.sin().sum()}, {t[0]}, {}, true, /*create_graph=*/true)[0];
    };
  };
  at::manual_seed(1);
  test::ExpectSameForwardAndBackward(input_gradient(Conv3d), input_gradient(reference::Conv3d),
                                     {at::randn({2, 3, 7, 6, 5}), at::randn({9, 5, 3, 3, 3}) / 10});
}

TEST(Conv3d, RandomGeometries) {
  std::mt19937 random(7);
  const auto between = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(random);
  };
  for (int i = 0; i < 40; ++i) {
    const int64_t channels = between(1, 40);
    Case c{{between(1, 3), 0, 0, 0, channels}, {between(1, 40), channels, 0, 0, 0}, {}};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t kernel = between(1, 3);
      c.weight[axis + 2] = kernel;
      c.input[axis + 1] = between(kernel, 9);
      c.geometry.stride[axis] = between(1, 2);
      c.geometry.pad_before[axis] = between(0, kernel - 1);
      c.geometry.pad_after[axis] = between(0, kernel - 1);
    }
    ExpectMatchesReference(c);
  }
}

TEST(Conv3d, NamesShapesThatDoNotFit) {
  try {
    Conv3d(at::zeros({1, 1, 4, 4, 5}), at::zeros({2, 3, 1, 3, 3}), at::zeros({2}), {});
    FAIL();
  } catch (const c10::Error& error) {
    EXPECT_STREQ(error.what_without_backtrace(),
                 "Conv3d: input [1, 1, 4, 4, 5] does not fit weight [2, 3, 1, 3, 3]");
  }
}

}  // namespace
}  // namespace vtrain::kernels
