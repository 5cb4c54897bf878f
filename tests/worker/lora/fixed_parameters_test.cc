// The engine's side of a LoRA: a base that is held once, and that checkpoints leave out.
#include <mutex>

#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/strict_backend.h"
#include "tests/support/tensors.h"
#include "tests/worker/lora/adapted_recipe.h"
#include "worker/engine/replica_check.h"
#include "worker/engine/spec_names.h"
#include "worker/engine/stepper.h"

namespace vtrain::engine {
namespace {

using checkpoint::Snapshot;
using parallel::Group;
using test::AdaptedRecipe;
using test::FailsWith;

constexpr int kMicroBatches = 4;
constexpr int64_t kWidth = test::Perceptron::kWidth;

at::Tensor Input(int64_t number) { return Noise({3, kWidth}, RandomKey(number), at::kFloat); }

v1::Train TrainOf(v1::Parallel preset = v1::PARALLEL_DDP,
                  v1::Precision precision = v1::PRECISION_FP32) {
  v1::Train train;
  train.set_steps(4);
  train.set_micro_batches(kMicroBatches);
  train.set_parallel(preset);
  train.set_precision(precision);
  return train;
}

void Start(Stepper& stepper) {
  CHECK_OK(stepper.LoadFixed([] { return false; }));
  stepper.Initialize();
}

StepResult Step(Stepper& stepper, const Group& group, int64_t step) {
  std::vector<data::Batch> batches;
  for (int i = group.rank(); i < kMicroBatches; i += group.size()) {
    batches.push_back({{"x", Input(i)}});
  }
  return stepper.Run(step, batches);
}

// Each step's loss and gradient norm.
at::Tensor Trajectory(int ranks, at::Device device, const v1::Train& train,
                      const std::vector<std::string>& patterns = {}) {
  std::vector<double> numbers;
  test::RunRanksStrictly(ranks, device, [&](const Group& group) {
    AdaptedRecipe recipe(patterns);
    Stepper stepper(recipe, group, train);
    Start(stepper);
    for (int step = 1; step <= 3; ++step) {
      const int64_t reads_before = test::HostReads();
      const StepResult result = Step(stepper, group, step);
      EXPECT_EQ(test::HostReads() - reads_before, device.is_cpu() ? 0 : 1);
      if (group.rank() != 0) continue;
      numbers.insert(numbers.end(), {result.metrics.at("loss"), result.metrics.at("grad_norm")});
    }
    EXPECT_EQ(CheckReplicas(stepper, group), absl::OkStatus());
  });
  return at::tensor(numbers, at::kDouble);
}

TEST(FixedParameters, TheFirstStepIsPlainAutograds) {
  AdaptedRecipe plain;
  for (const nn::NamedParameter& named : plain.model.Parameters()) {
    named.parameter->value =
        named.parameter->fixed
            ? plain.base.at(named.name)
            : nn::InitialValue(named, RandomKey(0).With("weights").With("net")).requires_grad_();
  }
  at::Tensor loss = at::zeros({}), squares = at::zeros({});
  for (int i = 0; i < kMicroBatches; ++i) {
    loss = loss + plain.model(Input(i)).square().mean() / kMicroBatches;
  }
  loss.backward();
  for (const nn::NamedParameter& named : plain.model.Parameters()) {
    if (!named.parameter->fixed) squares += named.parameter->value.grad().square().sum();
  }
  const at::Tensor steps = Trajectory(1, at::kCPU, TrainOf());
  EXPECT_TRUE(test::Close(steps[0], loss, 1e-5));
  EXPECT_TRUE(test::Close(steps[1], squares.sqrt(), 1e-5));
  EXPECT_LT(steps[4].item<double>(), 0.95 * steps[0].item<double>());
}

// The patterns leave blocks without an adapter before, between and after those that have one.
TEST(FixedParameters, EveryPresetFollowsOneProcess) {
  const std::vector<std::string> choices[] = {{}, {"blocks.1.narrow"}, {"stem"}, {"head"}};
  for (const auto& patterns : choices) {
    const at::Tensor plain = Trajectory(1, at::kCPU, TrainOf(), patterns);
    ASSERT_TRUE((plain > 0).all().item<bool>());
    for (const v1::Parallel preset : {v1::PARALLEL_DDP, v1::PARALLEL_ZERO1, v1::PARALLEL_ZERO2,
                                      v1::PARALLEL_FSDP, v1::PARALLEL_HSDP}) {
      v1::Train train = TrainOf(preset);
      for (const bool recompute : {false, true}) {
        if (recompute) train.add_recompute("*");
        for (const at::Device device : {at::Device(at::kCPU), test::FakeDevice()}) {
          EXPECT_TRUE(Trajectory(4, device, train, patterns).allclose(plain, 1e-4, 0))
              << testing::PrintToString(patterns) << train.ShortDebugString() << device;
        }
      }
    }
  }
}

TEST(FixedParameters, Bf16StaysNearFp32) {
  v1::Train train = TrainOf(v1::PARALLEL_FSDP, v1::PRECISION_BF16);
  train.add_recompute("*");
  EXPECT_TRUE(
      Trajectory(2, test::FakeDevice(), train).allclose(Trajectory(1, at::kCPU, TrainOf()), 0.05));
}

TEST(FixedParameters, ExistOnceInTheComputeType) {
  constexpr int64_t kOutside = 2 * (kWidth * kWidth + kWidth);
  constexpr int64_t kInBlocks = 3 * (6 * kWidth * kWidth + 4 * kWidth);
  constexpr int64_t kAdapters = 6 * (4 * kWidth) * 4;
  for (const v1::Parallel preset : {v1::PARALLEL_DDP, v1::PARALLEL_ZERO2, v1::PARALLEL_FSDP}) {
    test::RunRanksStrictly(2, at::kCPU, [&](const Group& group) {
      AdaptedRecipe recipe;
      v1::Ema ema;
      ema.set_decay(0.9);
      Stepper stepper(recipe, group, TrainOf(preset, v1::PRECISION_BF16), ema);
      Start(stepper);
      Step(stepper, group, 1);
      const PartState& part = stepper.parts().front();
      const at::Tensor& fixed = part.module().fixed();
      EXPECT_EQ(fixed.nbytes(), 2 * (kOutside + kInBlocks / (preset == v1::PARALLEL_FSDP ? 2 : 1)));
      for (const nn::NamedParameter& named : recipe.model.Parameters()) {
        const at::Tensor& value = named.parameter->value;
        if (!named.parameter->fixed) continue;
        EXPECT_TRUE(value.is_alias_of(fixed) || value.storage().nbytes() == 0) << named.name;
      }
      for (const auto& [kind, flat] : part.Buffers()) {
        EXPECT_EQ(flat.numel(), kAdapters / (preset == v1::PARALLEL_DDP ? 1 : 2)) << kind;
      }
      EXPECT_EQ(CountParameters(recipe), kAdapters);
    });
  }
}

// Adds a rank's share to the snapshot.
void Save(Stepper& stepper, Snapshot& snapshot) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const PartState& part = stepper.parts().front();
  NamedTensors copies = part.Buffers();
  for (auto& [kind, flat] : copies) flat = flat.clone();
  Snapshot::Part own = part.Describe(copies);
  for (auto& [kind, tensors] : snapshot.parts["net"].tensors) own.tensors[kind].merge(tensors);
  snapshot.parts["net"] = own;
  snapshot.counters = stepper.Counters();
}

TEST(FixedParameters, AreReadAgainOnResumeAndMustBeTheSame) {
  Snapshot saved;
  std::map<std::string, double> expected;
  test::RunRanksStrictly(2, at::kCPU, [&](const Group& group) {
    AdaptedRecipe recipe;
    Stepper stepper(recipe, group, TrainOf(v1::PARALLEL_FSDP));
    Start(stepper);
    Step(stepper, group, 1);
    Save(stepper, saved);
    const StepResult next = Step(stepper, group, 2);
    if (group.rank() == 0) expected = next.metrics;
  });
  const NamedTensors weights = test::Must(saved.parts.at("net").Assemble("weights"));
  EXPECT_EQ(weights.size(), 12);
  for (const auto& [name, tensor] : weights) EXPECT_THAT(name, testing::HasSubstr(".lora_"));

  const auto resume = [&](const Group& group, const v1::Train& train,
                          double change) -> absl::StatusOr<StepResult> {
    AdaptedRecipe recipe;
    recipe.base.at("blocks.2.narrow.weight") += change;
    Stepper stepper(recipe, group, train);
    CHECK_OK(stepper.LoadFixed([] { return false; }));
    if (const absl::Status restored = stepper.Restore(saved); !restored.ok()) return restored;
    return Step(stepper, group, 2);
  };
  test::RunRanksStrictly(2, at::kCPU, [&](const Group& group) {
    EXPECT_EQ(test::Must(resume(group, TrainOf(v1::PARALLEL_FSDP), 0)).metrics, expected);
    EXPECT_TRUE(FailsWith(resume(group, TrainOf(v1::PARALLEL_FSDP), 1e-6), "other base weights"));
  });
  test::RunRanksStrictly(1, at::kCPU, [&](const Group& group) {
    const StepResult result =
        test::Must(resume(group, TrainOf(v1::PARALLEL_DDP, v1::PRECISION_BF16), 0));
    EXPECT_NEAR(result.metrics.at("loss"), expected.at("loss"), 0.02 * expected.at("loss"));
  });
}

TEST(FixedParameters, ThatAreMissingAreNamed) {
  test::RunRanksStrictly(1, at::kCPU, [](const Group& group) {
    AdaptedRecipe recipe;
    recipe.base.erase("head.bias");
    Stepper stepper(recipe, group, TrainOf());
    EXPECT_TRUE(FailsWith(stepper.LoadFixed([] { return false; }), "1 missing (head.bias)"));
  });
}

TEST(FixedParameters, AreComparedBetweenReplicas) {
  for (const v1::Parallel preset : {v1::PARALLEL_ZERO1, v1::PARALLEL_HSDP}) {
    test::RunRanksStrictly(4, at::kCPU, [&](const Group& group) {
      AdaptedRecipe recipe;
      if (group.rank() == 3) recipe.base.at("blocks.1.narrow.bias")[7] += 1;
      Stepper stepper(recipe, group, TrainOf(preset));
      Start(stepper);
      EXPECT_TRUE(FailsWith(CheckReplicas(stepper, group), "worker 3"));
    });
  }
}

TEST(FixedParameters, CannotBeNamedInTheOptimizer) {
  AdaptedRecipe recipe;
  recipe.optimizer.add_groups()->set_match("*.bias");
  EXPECT_TRUE(FailsWith(CheckNames({}, recipe), "'*.bias' matches no trained parameter"));
  recipe.optimizer.clear_groups();
  recipe.optimizer.add_freeze("*.lora_*");
  EXPECT_TRUE(FailsWith(CheckNames({}, recipe), "leaves nothing to train"));
}

}  // namespace
}  // namespace vtrain::engine
