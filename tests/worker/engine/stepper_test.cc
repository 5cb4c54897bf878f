#include "worker/engine/stepper.h"

#include <limits>

#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/support/tensors.h"
#include "tests/worker/engine/tiny_job.h"

namespace vtrain::engine {
namespace {

// Micro-batches of different sizes, so that dividing by the wrong count would show.
std::vector<data::Batch> BatchesOf(const parallel::Group& group) {
  std::vector<data::Batch> batches;
  for (int64_t number = group.rank(); number < 4; number += group.size()) {
    const int64_t clips = 1 + number % 2;
    const at::Tensor pixels = at::arange(clips * 5 * 16 * 16 * 3) * (7 + number) % 256;
    batches.push_back({{"video", pixels.to(at::kByte).view({clips, 5, 16, 16, 3})}});
  }
  return batches;
}

// Rank 0's results of three steps.
std::vector<StepResult> TrainAutoencoder(int ranks, at::Device device, std::string_view config) {
  const test::TemporaryFolder folder;
  const std::filesystem::path file = test::WriteTinyJob(folder.path(), config);
  std::vector<StepResult> results;
  test::RunRanksStrictly(ranks, device, [&](const parallel::Group& group) {
    const test::RecipeFromFile job(file);
    Stepper stepper(*job.recipe, group, job.spec.train());
    for (int step = 1; step <= 3; ++step) {
      const int64_t reads_before = test::HostReads();
      const StepResult result = stepper.Run(step, BatchesOf(group), /*request_stop=*/false);
      EXPECT_EQ(test::HostReads() - reads_before, device.is_cpu() ? 0 : 1);
      if (group.rank() == 0) results.push_back(result);
    }
  });
  return results;
}

void ExpectSameMetrics(const std::vector<StepResult>& actual,
                       const std::vector<StepResult>& expected) {
  ASSERT_EQ(actual.size(), 3);
  ASSERT_EQ(expected.size(), 3);
  for (size_t i = 0; i < expected.size(); ++i) {
    ASSERT_TRUE(actual[i].updated);
    for (const auto& [name, value] : expected[i].metrics) {
      EXPECT_NEAR(actual[i].metrics.at(name), value, 1e-4 * value) << name << " of step " << i + 1;
    }
  }
}

TEST(Stepper, AStepDoesNotDependOnTheNumberOfRanks) {
  const std::vector<StepResult> alone = TrainAutoencoder(1, at::kCPU, "");
  for (const int ranks : {2, 4}) ExpectSameMetrics(TrainAutoencoder(ranks, at::kCPU, ""), alone);
}

TEST(Stepper, RunsOnAnotherDeviceWithOneReadByTheHost) {
  for (const char* config : {"", "is_residual: true, patch_size: 2"}) {
    ExpectSameMetrics(TrainAutoencoder(2, test::FakeDevice(), config),
                      TrainAutoencoder(1, at::kCPU, config));
  }
}

TEST(Stepper, DropoutFollowsTheKey) {
  const std::vector<StepResult> first = TrainAutoencoder(1, at::kCPU, "dropout: 0.3");
  EXPECT_EQ(TrainAutoencoder(1, at::kCPU, "dropout: 0.3").back().metrics, first.back().metrics);
  EXPECT_NE(TrainAutoencoder(1, at::kCPU, "").back().metrics, first.back().metrics);
}

TEST(FakeDevice, RefusesCpuTensorsAndCountsReads) {
  const at::Tensor x = at::ones({2}, at::device(test::FakeDevice()));
  EXPECT_THROW(x + at::ones({2}), c10::Error);
  const int64_t before = test::HostReads();
  EXPECT_EQ((x + x).sum().item<float>(), 4);
  EXPECT_EQ(test::HostReads() - before, 1);
}

// Two parts of one number each. The second is trained on even steps only, by a second phase whose
// loss also depends on the first.
class TwoPartRecipe final : public Recipe {
 public:
  struct Number : nn::Module {
    nn::Parameter& x = AddParameter("x", {.shape = {1}, .mean = 2});
  };

  std::vector<Part> Parts() override {
    v1::Optimizer optimizer;
    optimizer.set_lr(0.5);
    optimizer.set_eps(1e-8);
    return {{"first", &first, optimizer}, {"second", &second, optimizer}};
  }
  std::vector<Phase> Phases(int64_t step) const override {
    if (step % 2 == 1) return {{"a", {"first"}}};
    return {{"a", {"first"}}, {"b", {"second"}}};
  }
  std::map<std::string, int64_t> Counts(const data::Batch& /*batch*/) const override {
    return {{"batches", 1}};
  }
  std::vector<std::string> MetricNames() const override { return {"loss"}; }
  Loss ComputeLoss(const LossInputs& inputs) override {
    const at::Tensor other = inputs.phase.name == "a" ? inputs.batch.at("scale") : second.x.value;
    const at::Tensor loss = (first.x.value * other).sum() / inputs.totals.at("batches");
    return {loss, {{"loss", loss}}};
  }

  absl::Status CheckWeights() override { return absl::OkStatus(); }
  absl::Status LoadWeights(const Cancelled& /*cancelled*/) override { return absl::OkStatus(); }
  std::vector<std::string> ScoreNames() const override { return {}; }
  Evaluation Evaluate(const data::Batch& /*batch*/) override { return {}; }
  absl::Status Export(FileSystem& /*files*/, const std::filesystem::path& /*folder*/) override {
    return absl::OkStatus();
  }

  Number first, second;
};

// Two ranks, each with one micro-batch.
void WithTwoParts(const std::function<void(TwoPartRecipe&, Stepper&, int rank)>& body) {
  test::RunRanksStrictly(2, at::kCPU, [&](const parallel::Group& group) {
    TwoPartRecipe recipe;
    v1::Train train;
    train.set_micro_batches(2);
    Stepper stepper(recipe, group, train);
    body(recipe, stepper, group.rank());
  });
}

std::vector<data::Batch> Scale(float scale) { return {{{"scale", at::full({1}, scale)}}}; }

TEST(Stepper, EachPhaseTrainsOnlyItsOwnParts) {
  WithTwoParts([](TwoPartRecipe& recipe, Stepper& stepper, int rank) {
    const std::vector<data::Batch> batches = Scale(rank == 0 ? 3 : 5);
    EXPECT_FALSE(stepper.Run(1, batches, false).metrics.contains("second/grad_norm"));
    EXPECT_FLOAT_EQ(recipe.first.x.value.item<float>(), 1.5);
    EXPECT_FLOAT_EQ(recipe.second.x.value.item<float>(), 2);
    const StepResult both = stepper.Run(2, batches, false);
    EXPECT_FLOAT_EQ(both.metrics.at("grad_norm"), 4);
    EXPECT_FLOAT_EQ(both.metrics.at("second/grad_norm"), 1.5);
    EXPECT_EQ(stepper.Snapshot().at("first").updates, 2);
    EXPECT_EQ(stepper.Snapshot().at("second").updates, 1);
  });
}

TEST(Stepper, OneRanksRequestStopsAll) {
  WithTwoParts([](TwoPartRecipe& /*recipe*/, Stepper& stepper, int rank) {
    EXPECT_FALSE(stepper.Run(1, Scale(1), false).stop_requested);
    EXPECT_TRUE(stepper.Run(2, Scale(1), rank == 1).stop_requested);
  });
}

TEST(Stepper, OneRanksNaNChangesNoRanksWeights) {
  WithTwoParts([](TwoPartRecipe& recipe, Stepper& stepper, int rank) {
    const StepResult result =
        stepper.Run(2, Scale(rank == 1 ? std::numeric_limits<float>::quiet_NaN() : 1), false);
    EXPECT_FALSE(result.updated);
    EXPECT_THAT(result.non_finite_micro_batches, testing::ElementsAre(1));
    EXPECT_EQ(recipe.first.x.value.item<float>(), 2);
    EXPECT_EQ(recipe.second.x.value.item<float>(), 2);
  });
}

}  // namespace
}  // namespace vtrain::engine
