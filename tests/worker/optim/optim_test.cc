#include <gtest/gtest.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>

#include "tests/support/tensors.h"
#include "worker/optim/adamw.h"
#include "worker/optim/loss_scale.h"
#include "worker/optim/schedule.h"

namespace vtrain::optim {
namespace {

TEST(AdamW, WithClippingMatchesLibTorch) {
  at::manual_seed(1);
  at::Tensor expected = at::randn({1001}).requires_grad_();
  torch::optim::AdamW oracle(
      {expected}, torch::optim::AdamWOptions(0.01).betas({0.8, 0.95}).eps(1e-3).weight_decay(0.1));
  const at::Tensor values = expected.detach().clone().to(test::BestDevice());
  const at::Tensor gradients = at::zeros_like(values);
  const AdamW adamw(values, gradients, {{0, 600, 1, 0.1}, {600, 401, 1, 0.1}},
                    {0.8, 0.95, 1e-3, /*offload=*/true});
  constexpr double kLimit = 150;  // Exceeded from the fifth update on.
  for (int update = 1; update <= 10; ++update) {
    expected.mutable_grad() = update * at::randn({1001});
    gradients.copy_(expected.grad());
    torch::nn::utils::clip_grad_norm_(expected, kLimit);
    oracle.step();
    adamw.Update(update, 0.01,
                 ClippingFactor(std::sqrt(SquaredNorm(gradients).item<double>()), kLimit));
  }
  EXPECT_TRUE(test::Close(values, expected, 1e-6));
}

TEST(Schedule, WarmsUpThenHolds) {
  const Schedule schedule{.peak = 2, .warmup_updates = 4, .total_updates = 10};
  EXPECT_DOUBLE_EQ(schedule.Rate(1), 0.5);
  EXPECT_DOUBLE_EQ(schedule.Rate(4), 2);
  EXPECT_DOUBLE_EQ(schedule.Rate(10), 2);
}

TEST(Schedule, DecaysTowardsZeroAtTheEnd) {
  Schedule schedule{2, Schedule::Decay::kLinear, 2, 10};
  EXPECT_DOUBLE_EQ(schedule.Rate(3), 2);
  EXPECT_DOUBLE_EQ(schedule.Rate(10), 0.25);
  schedule.decay = Schedule::Decay::kCosine;
  EXPECT_DOUBLE_EQ(schedule.Rate(3), 2);
  EXPECT_DOUBLE_EQ(schedule.Rate(7), 1);
  EXPECT_NEAR(schedule.Rate(10), 0.0761205, 1e-6);
  schedule.floor = 1;
  EXPECT_DOUBLE_EQ(schedule.Rate(7), 1.5);
}

TEST(Schedule, GivesEachUpdateOfARoundTheRateOfThatRound) {
  const Schedule rounds{2, Schedule::Decay::kCosine, 2, 10, 0.5};
  // Both end within a round.
  const Schedule updates{2, Schedule::Decay::kCosine, 2 * 7 - 3, 10 * 7 - 1, 0.5, 7};
  for (int64_t update = 1; update <= updates.total_updates; ++update) {
    EXPECT_EQ(updates.Rate(update), rounds.Rate((update - 1) / 7 + 1)) << update;
  }
}

TEST(LossScale, DoublesAfterALongCleanRunAndHasAFloor) {
  LossScale scale;
  EXPECT_TRUE(scale.Lower());
  for (int step = 1; step < LossScale::kStepsToGrow; ++step) scale.NoteCleanStep();
  EXPECT_EQ(scale.value, 32768);
  scale.NoteCleanStep();
  EXPECT_EQ(scale.value, 65536);
  while (scale.Lower()) continue;
  EXPECT_EQ(scale.value, LossScale::kSmallest);
}

}  // namespace
}  // namespace vtrain::optim
