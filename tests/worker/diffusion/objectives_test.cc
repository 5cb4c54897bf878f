#include <algorithm>
#include <cmath>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/diffusion/ddpm.h"
#include "worker/diffusion/flow.h"

namespace vtrain::diffusion {
namespace {

TEST(Samplers, VisitFallingTimesForEveryCount) {
  for (const auto& objective : {NewFlow({}), NewDdpm({})}) {
    for (int64_t steps = 1; steps <= kTimesteps; ++steps) {
      const std::vector<double> times = objective->NewSampler({steps})->timesteps();
      ASSERT_EQ(std::ssize(times), steps);
      EXPECT_EQ(std::ranges::adjacent_find(times, std::less_equal()), times.end()) << steps;
      EXPECT_GT(times.front(), kTimesteps / 2) << steps;
      EXPECT_GE(times.back(), 0) << steps;
    }
  }
}

// With one clip for data, the best prediction is the target for the noise that `x` must hold.
TEST(Samplers, FindTheOnlyClipWithAPerfectDenoiser) {
  at::manual_seed(1);
  const at::Device device = test::BestDevice();
  const at::Tensor clip = at::randn({1, 8}, device), zeros = at::zeros_like(clip);
  const auto check = [&](const Objective& objective, const SamplerOptions& options, double within,
                         double offset) {
    const auto sampler = objective.NewSampler(options);
    at::Tensor x = at::randn_like(clip);
    for (int64_t i = 0; i < options.steps; ++i) {
      const at::Tensor quantile =
          at::full({1}, (sampler->timesteps()[i] + offset) / kTimesteps, clip.options());
      const at::Tensor noise = (x - objective.AddNoise(clip, zeros, quantile).input) /
                               objective.AddNoise(zeros, zeros + 1, quantile).input;
      x = sampler->Step(i, x, objective.AddNoise(clip, noise, quantile).target,
                        [&] { return at::randn_like(clip); });
    }
    EXPECT_TRUE(test::Close(x, clip, within)) << options.steps;
  };
  for (const int64_t steps : {1, 3, 334, 501, 1000}) {
    check(*NewFlow({}), {steps}, 1e-4, 0);
    // DDIM ends at the first noising step, whose deviation is 0.03.
    for (const bool v : {false, true}) check(*NewDdpm({v}), {steps, 1, 1}, 0.1, 0.5);
  }
}

TEST(Objectives, GiveFiniteFloat32AtTheEnds) {
  const at::Tensor latent = at::ones({2, 3}, at::device(test::BestDevice()).dtype(at::kBFloat16));
  const at::Tensor ends = at::tensor({0.0F, std::nextafter(1.0F, 0.0F)}).to(latent.device());
  for (const auto& objective : {NewFlow({}), NewFlow({true}), NewDdpm({}), NewDdpm({true})}) {
    const Noised noised = objective->AddNoise(latent, latent, ends);
    for (const at::Tensor& tensor : {noised.input, noised.target, noised.timesteps}) {
      EXPECT_EQ(tensor.scalar_type(), at::kFloat);
      EXPECT_TRUE(tensor.isfinite().all().item<bool>());
    }
    EXPECT_EQ(noised.timesteps[0].item<float>(), 0);
  }
}

TEST(Objectives, NameTheOptionAtFault) {
  const auto names = [](const char* key) {
    return testing::ThrowsMessage<std::invalid_argument>(testing::StartsWith(key));
  };
  EXPECT_THAT([] { NewFlow({.min_time = 0.5, .max_time = 0.5}); }, names("min_time:"));
  EXPECT_THAT([] { NewFlow({true, -10, 0.01, 1, 0.9, 1}); }, names("logit_mean:"));
  EXPECT_THAT([] { NewDdpm({.beta_start = 0.1}); }, names("beta_start:"));
  EXPECT_THAT([] { NewDdpm({.beta_end = 0.9}); }, names("beta_end:"));
  EXPECT_THAT([] { NewFlow({})->NewSampler({0}); }, names("steps:"));
  EXPECT_THAT([] { NewDdpm({})->NewSampler({1001}); }, names("steps:"));
  EXPECT_THAT([] { NewDdpm({})->NewSampler({.steps = 2, .eta = 2}); }, names("eta:"));
}

}  // namespace
}  // namespace vtrain::diffusion
