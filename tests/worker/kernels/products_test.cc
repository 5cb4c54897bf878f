#include <array>

#include <ATen/Parallel.h>
#include <gtest/gtest.h>
#include <torch/csrc/autograd/autograd.h>

#include "tests/support/tensors.h"
#include "worker/kernels/cpu_matmul.h"
#include "worker/kernels/cpu_vector.h"
#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

TEST(CpuMatmul, EqualsATenOnAnyShapeLayoutAndThreads) {
  if (!HasAvx2()) GTEST_SKIP() << "this processor has no AVX2";
  at::manual_seed(1);
  const auto draw = [](int64_t most) { return at::randint(1, most + 1, {}).item<int64_t>(); };
  const auto matrix = [&](int64_t rows, int64_t columns) {
    const std::array layouts{at::randn({rows, columns}), at::randn({columns, rows}).t(),
                             at::randn({rows, columns + 3}).slice(1, 3),
                             at::randn({rows, columns, 2}).select(2, 1),
                             at::randn({columns}).expand({rows, columns})};
    return layouts.at(draw(layouts.size()) - 1);
  };
  const int threads = at::get_num_threads();
  for (int round = 0; round < 100; ++round) {
    const int64_t scale = round % 2 == 0 ? 4 : 130;
    const at::Tensor a = matrix(draw(scale), draw(7 * scale)),
                     b = matrix(a.size(1), draw(4 * scale));
    const at::Tensor bias = round % 3 == 0 ? at::Tensor() : at::randn({b.size(1)});
    at::set_num_threads(3);
    const at::Tensor result = CpuMatmul(a, b, bias);
    at::set_num_threads(1);
    EXPECT_TRUE(result.equal(CpuMatmul(a, b, bias))) << round;
    EXPECT_TRUE(result.allclose(at::linear(a, b.t(), bias), 1e-4, 1e-3)) << round;
  }
  at::set_num_threads(threads);
}

TEST(Linear, SmallAndLarge) {
  at::manual_seed(1);
  for (const int64_t rows : {3, 401}) {
    const auto with = [](auto linear) {
      return [linear](const std::vector<at::Tensor>& t) {
        return linear(t[0], t[1], t[2]) + linear(t[0].flip(1), t[1], at::Tensor());
      };
    };
    test::ExpectSameForwardAndBackward(
        with(Linear), with(at::linear),
        {at::randn({2, rows, 70}), at::randn({90, 70}), at::randn({90})});
  }
}

TEST(Linear, HasASecondDerivative) {
  at::manual_seed(1);
  const auto with = [](auto linear) {
    return [linear](const std::vector<at::Tensor>& t) {
      const at::Tensor y = linear(t[0], t[1], at::Tensor()).square().sum();
      return torch::autograd::grad({y}, {t[0]}, {}, /*retain_graph=*/true, /*create_graph=*/true)
          .front();
    };
  };
  test::ExpectSameForwardAndBackward(with(Linear), with(at::linear),
                                     {at::randn({800, 70}), at::randn({90, 70})});
}

TEST(UpsampledConv3d, EqualsAConvolutionOfRepeatedPixels) {
  at::manual_seed(1);
  for (const int64_t frames : {1, 3}) {
    const ConvGeometry geometry{.pad_before = {frames - 1, 1, 1}, .pad_after = {0, 1, 1}};
    test::ExpectSameForwardAndBackward(
        [&](const auto& t) { return UpsampledConv3d(t[0], t[1], t[2], geometry); },
        [&](const auto& t) {
          return reference::Conv3d(t[0].repeat_interleave(2, 2).repeat_interleave(2, 3), t[1], t[2],
                                   geometry);
        },
        {at::randn({2, 3, 5, 4, 6}), at::randn({7, 6, frames, 3, 3}), at::randn({7})});
  }
}

}  // namespace
}  // namespace vtrain::kernels
