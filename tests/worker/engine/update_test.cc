// What a step does to the weights, on a recipe simple enough to work out by hand.
#include <limits>

#include <gtest/gtest.h>

#include "tests/support/must.h"
#include "tests/support/strict_backend.h"
#include "tests/worker/engine/two_part_recipe.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {
namespace {

using Outcome = StepResult::Outcome;

std::vector<data::Batch> Scale(float scale) { return {{{"scale", at::full({1}, scale)}}}; }

float ValueOf(Stepper& stepper, size_t part, const std::string& name = "x",
              const std::string& kind = "weights") {
  const PartState& state = stepper.parts()[part];
  return state.Describe(state.Buffers()).tensors.at(kind).at(name).item<float>();
}

class UpdateTest : public testing::Test {
 protected:
  // Each rank has one micro-batch.
  void OnRanks(int ranks, const std::function<void(Stepper&, const parallel::Group&)>& body) {
    train_.set_micro_batches(ranks);
    test::RunRanksStrictly(ranks, at::kCPU, [&](const parallel::Group& group) {
      test::TwoPartRecipe recipe;
      recipe.optimizer.MergeFrom(optimizer_);
      Stepper stepper(recipe, group, train_, ema_);
      stepper.Initialize();
      body(stepper, group);
    });
  }

  v1::Train train_;
  v1::Optimizer optimizer_;
  v1::Ema ema_;
};

TEST_F(UpdateTest, EachPhaseTrainsOnlyItsOwnParts) {
  OnRanks(2, [](Stepper& stepper, const parallel::Group& group) {
    const std::vector<data::Batch> batches = Scale(group.rank() == 0 ? 3 : 5);
    EXPECT_FALSE(stepper.Run(1, batches).metrics.contains("second/grad_norm"));
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0), 1.5);
    EXPECT_FLOAT_EQ(ValueOf(stepper, 1), 2);
    const StepResult both = stepper.Run(2, batches);
    EXPECT_FLOAT_EQ(both.metrics.at("grad_norm"), 4);
    EXPECT_FLOAT_EQ(both.metrics.at("second/grad_norm"), 1.5);
    EXPECT_EQ(stepper.parts()[0].Describe({}).updates, 2);
    EXPECT_EQ(stepper.parts()[1].Describe({}).updates, 1);
  });
}

TEST_F(UpdateTest, OneRanksRequestReachesAll) {
  OnRanks(2, [](Stepper& stepper, const parallel::Group& group) {
    const Requests first = stepper.Run(1, Scale(1), {.save = group.rank() == 0}).requested;
    EXPECT_TRUE(first.save && !first.stop);
    EXPECT_TRUE(stepper.Run(2, Scale(1), {.stop = group.rank() == 1}).requested.stop);
  });
}

TEST_F(UpdateTest, OneRanksNaNChangesNoRanksWeights) {
  OnRanks(2, [](Stepper& stepper, const parallel::Group& group) {
    const StepResult result =
        stepper.Run(2, Scale(group.rank() == 1 ? std::numeric_limits<float>::quiet_NaN() : 1));
    EXPECT_EQ(result.outcome, Outcome::kNotFinite);
    EXPECT_THAT(result.non_finite_micro_batches, testing::ElementsAre(1));
    EXPECT_EQ(ValueOf(stepper, 0), 2);
    EXPECT_EQ(ValueOf(stepper, 1), 2);
  });
}

TEST_F(UpdateTest, GroupsHaveTheirOwnRateAndDecay) {
  optimizer_.set_weight_decay(0.1);
  v1::ParameterGroup& group = *optimizer_.add_groups();
  group.set_match("x");
  group.set_lr_multiplier(0.5);
  group.set_weight_decay(0);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    stepper.Run(1, Scale(1));
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0), 1.75);
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0, "idle"), 2 * (1 - 0.5 * 0.1));
  });
}

TEST_F(UpdateTest, AFrozenParameterNeitherLearnsNorDecays) {
  optimizer_.set_weight_decay(0.1);
  optimizer_.add_freeze("x");
  OnRanks(2, [](Stepper& stepper, const auto&) {
    EXPECT_EQ(stepper.Run(1, Scale(1)).metrics.at("grad_norm"), 0);
    EXPECT_EQ(ValueOf(stepper, 0), 2);
    EXPECT_LT(ValueOf(stepper, 0, "idle"), 2);
  });
}

TEST_F(UpdateTest, ClippingScalesWhatTheOptimiserSees) {
  optimizer_.set_clip_norm(2);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    EXPECT_FLOAT_EQ(stepper.Run(1, Scale(8)).metrics.at("grad_norm"), 8);
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0, "x", "exp_avg"), 2);
  });
}

TEST_F(UpdateTest, TheAverageIsACopyUntilItsStartStep) {
  ema_.set_decay(0.9);
  ema_.set_start_step(1);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    stepper.Run(1, Scale(1));
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0, "x", "ema"), 1.5);
    stepper.Run(2, Scale(1));
    stepper.parts()[0].SwapEma();
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0), 0.9 * 1.5 + 0.1 * 1);
    EXPECT_FLOAT_EQ(ValueOf(stepper, 0, "x", "ema"), 1);
  });
}

TEST_F(UpdateTest, TheLossScaleFallsUntilGradientsFitFp16AndIsThenUndone) {
  train_.set_precision(v1::PRECISION_FP16);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    EXPECT_EQ(stepper.Run(1, Scale(2)).outcome, Outcome::kScaleLowered);
    EXPECT_EQ(stepper.Run(3, Scale(2)).outcome, Outcome::kScaleLowered);
    const StepResult result = stepper.Run(5, Scale(2));
    EXPECT_EQ(result.metrics.at("loss_scale"), 16384);
    EXPECT_EQ(result.metrics.at("grad_norm"), 2);
    EXPECT_EQ(ValueOf(stepper, 0, "x", "exp_avg"), 2);
  });
}

TEST_F(UpdateTest, EachPartHasItsOwnLossScale) {
  train_.set_precision(v1::PRECISION_FP16);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    // The first part's gradient is 0.25, and the second's 2.
    EXPECT_EQ(stepper.Run(2, Scale(0.25)).outcome, Outcome::kScaleLowered);
    EXPECT_EQ(stepper.Run(4, Scale(0.25)).outcome, Outcome::kScaleLowered);
    EXPECT_EQ(ValueOf(stepper, 0), 2);
    const StepResult result = stepper.Run(6, Scale(0.25));
    EXPECT_EQ(result.metrics.at("loss_scale"), 65536);
    EXPECT_EQ(result.metrics.at("second/loss_scale"), 16384);
    EXPECT_EQ(result.metrics.at("second/grad_norm"), 2);
    EXPECT_EQ(stepper.Counters().at("second/loss_scale"), 16384);
  });
}

TEST_F(UpdateTest, AScheduleSpansItsOwnPartsUpdates) {
  train_.set_steps(8);
  optimizer_.set_schedule(v1::SCHEDULE_LINEAR);
  OnRanks(1, [](Stepper& stepper, const auto&) {
    for (int step = 1; step < 8; ++step) stepper.Run(step, Scale(1));
    const StepResult last = stepper.Run(8, Scale(1));
    EXPECT_DOUBLE_EQ(last.metrics.at("lr"), 0.5 / 8);
    EXPECT_DOUBLE_EQ(last.metrics.at("second/lr"), 0.5 / 4);
  });
}

TEST_F(UpdateTest, ARunningMeanFollowsItsPartsUpdates) {
  OnRanks(2, [](Stepper& stepper, const auto&) {
    stepper.Run(1, Scale(1));
    EXPECT_EQ(stepper.parts()[1].running_means().at("loss"), 0);
    const double loss = stepper.Run(2, Scale(1)).metrics.at("loss");
    EXPECT_DOUBLE_EQ(stepper.parts()[1].running_means().at("loss"), loss / 4);
  });
}

TEST_F(UpdateTest, OneChangedBitInAReplicaNamesItsRank) {
  OnRanks(3, [](Stepper& stepper, const parallel::Group& group) {
    EXPECT_EQ(CheckReplicas(stepper, group), absl::OkStatus());
    if (group.rank() == 0) stepper.parts()[1].module().master().view(at::kInt)[0] += 1;
    EXPECT_TRUE(test::FailsWith(CheckReplicas(stepper, group), "the weights of worker 0 differ"));
  });
}

}  // namespace
}  // namespace vtrain::engine
