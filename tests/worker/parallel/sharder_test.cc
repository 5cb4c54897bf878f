#include "worker/parallel/sharder.h"

#include <gtest/gtest.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "tests/support/strict_backend.h"
#include "tests/support/tensors.h"
#include "worker/parallel/recompute.h"

namespace vtrain::parallel {
namespace {

constexpr int64_t kWidth = 100;
constexpr int kBlocks = 4;

class Scale final : public nn::Block {
 public:
  mutable int runs = 0;

 private:
  // The bias goes unused in every other sample.
  nn::Tensors Forward(const nn::Tensors& inputs) const override {
    ++runs;
    const at::Tensor scaled = inputs[0] * weight_.value;
    return {inputs[0].dim() == 1 ? scaled : scaled + bias_.value};
  }
  nn::Parameter& weight_ = AddParameter("weight", {.shape = {kWidth}, .mean = 1, .spread = 0.5});
  nn::Parameter& bias_ = AddParameter("bias", {.shape = {kWidth}, .spread = 0.5});
};

class Stack final : public nn::Module {
 public:
  Stack() {
    for (int i = 0; i < kBlocks; ++i) blocks.push_back(&Add<Scale>(std::to_string(i)));
  }

  // Block 1 runs twice, and no input needs a gradient.
  at::Tensor Loss(int sample, at::Device device = at::kCPU) const {
    at::Tensor x = at::full({kWidth}, sample + 1.0, at::device(device));
    if (sample % 2 == 0) x = x.unsqueeze(0);
    for (const int block : {0, 1, 2, 1, 3}) x = (*blocks[block])(x);
    return (x * outside_.value).square().sum();
  }

  std::vector<Scale*> blocks;

 private:
  nn::Parameter& outside_ = AddParameter("outside", {.shape = {1}, .mean = 0.5});
};

ShardedModule& Place(Sharder& sharder, nn::Module& module) {
  ShardedModule& placed = sharder.Place(module);
  for (const ShardedModule::Slice& slice : placed.slices()) {
    const at::Tensor whole = nn::InitialValue(slice.named, RandomKey(1));
    slice.In(placed.master()).copy_(whole.narrow(0, slice.begin, slice.count));
  }
  return placed;
}

// Two samples a rank, against plain autograd.
void ExpectSumOfAllSamples(const Group& group, const ShardingOptions& options, bool recompute) {
  Stack plain;
  test::Materialize(plain, at::kCPU);
  for (int sample = 0; sample < 2 * group.size(); ++sample) plain.Loss(sample).backward();
  std::map<std::string, at::Tensor> expected;
  at::Tensor expected_squares = at::zeros({});
  for (const nn::NamedParameter& named : plain.Parameters()) {
    expected[named.name] = named.parameter->value.grad();
    expected_squares += expected[named.name].square().sum();
  }

  Stack stack;
  if (recompute) std::ranges::for_each(stack.blocks, [](Scale* block) { Recompute(*block); });
  Sharder sharder(group, options);
  ShardedModule& placed = Place(sharder, stack);
  sharder.Begin();
  sharder.Backward(stack.Loss(group.rank(), group.device()), placed, false);
  sharder.Backward(stack.Loss(group.rank() + group.size(), group.device()), placed, true);
  sharder.End();
  const double tolerance = options.reduce_type == at::kFloat ? 1e-5 : 2e-2;
  for (const ShardedModule::Slice& slice : placed.slices()) {
    EXPECT_TRUE(test::Close(slice.In(placed.gradients()),
                            expected[slice.named.name].narrow(0, slice.begin, slice.count),
                            tolerance))
        << slice.named.name;
  }
  const at::Tensor squares = placed.OwnedGradients().square().sum();
  group.Sum(squares);
  EXPECT_TRUE(test::Close(squares, expected_squares, tolerance));
  EXPECT_EQ(stack.blocks[0]->runs, recompute ? 4 : 2);
}

TEST(Sharder, SumsGradientsHoweverItShards) {
  const std::pair<int, ShardingOptions> cases[] = {
      {1, {}},
      {3, {}},
      {3, {3}},
      {3, {3, true}},
      {3, {3, true, true}},
      {6, {2, true, true}},
      {2, {.reduce_type = at::kBFloat16}},
      {4, {2, true, true, at::kFloat, at::kBFloat16}},
  };
  for (const auto& entry : cases) {
    for (const bool recompute : {false, true}) {
      test::RunRanksStrictly(entry.first, at::kCPU, [&](const Group& group) {
        ExpectSumOfAllSamples(group, entry.second, recompute);
      });
    }
  }
}

TEST(Sharder, SumsGradientsOverTheRealBackend) {
  const Group group =
      Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, test::BestDevice());
  ExpectSumOfAllSamples(group, {}, /*recompute=*/true);
  EXPECT_EQ(group.FromRankZero(-5), -5);
  const at::Tensor whole = at::zeros({2}, at::device(group.device()));
  group.StartGather(whole, at::ones_like(whole))->wait();
  group.StartSumOfShare(whole)->wait();
  EXPECT_TRUE(whole.equal(at::ones_like(whole)));
  group.Close();
}

TEST(Sharder, WholeGradientsTravelDuringTheLastBackwardPassOnly) {
  for (const int shard_ranks : {1, 2}) {
    test::RunRanksStrictly(2, at::kCPU, [&](const Group& group) {
      Stack stack;
      Sharder sharder(group, {shard_ranks});
      ShardedModule& placed = Place(sharder, stack);
      int64_t started_at_first_block = -1;
      stack.blocks[0]->Wrap([&](const auto& inner, const nn::Tensors& inputs) {
        nn::Tensors outputs = inner(inputs);
        outputs[0].register_hook(
            [&](const at::Tensor&) { started_at_first_block = test::CollectivesStarted(); });
        return outputs;
      });
      sharder.Begin();
      const int64_t gathers = test::CollectivesStarted();
      sharder.Backward(stack.Loss(0), placed, false);
      EXPECT_EQ(test::CollectivesStarted(), gathers);
      sharder.Backward(stack.Loss(0), placed, true);
      sharder.End();
      EXPECT_EQ(started_at_first_block - gathers, kBlocks - 1);
    });
  }
}

TEST(Sharder, HoldsTheRunningBlockAndTheNextOneOnly) {
  test::RunRanksStrictly(2, at::kCPU, [](const Group& group) {
    Stack stack;
    const auto held = [&] {
      std::string names;
      for (const auto& [name, block] : stack.Blocks()) {
        if (block->Parameters()[0].parameter->value.storage().nbytes() > 0) names += name;
      }
      return names;
    };
    std::string while_second_ran;
    stack.blocks[1]->Wrap([&](const auto& inner, const nn::Tensors& inputs) {
      if (while_second_ran.empty()) while_second_ran = held();
      return inner(inputs);
    });
    Sharder sharder(group, {2, true, true});
    ShardedModule& placed = Place(sharder, stack);
    sharder.Begin();
    sharder.Backward(stack.Loss(0), placed, true);
    sharder.End();
    EXPECT_EQ(while_second_ran, "12");
    EXPECT_EQ(held(), "");
  });
}

TEST(Sharder, LeavesOtherModulesGradientsAlone) {
  test::RunRanksStrictly(2, at::kCPU, [](const Group& group) {
    Stack trained;
    Stack other;
    Sharder sharder(group, {2, true, true});
    ShardedModule& placed = Place(sharder, trained);
    const ShardedModule& bystander = Place(sharder, other);
    sharder.Begin();
    const at::Tensor first = trained.Loss(0);
    sharder.Backward(first * other.Loss(0), placed, true);
    sharder.End();
    EXPECT_TRUE(placed.gradients().any().item<bool>());
    EXPECT_FALSE(bystander.gradients().any().item<bool>());
  });
}

TEST(Sharder, RanksThatFailOrIdleKeepInStep) {
  constexpr int kPasses = 3;
  const auto pass = [](const Stack& stack) {
    at::Tensor x = at::ones({kWidth});
    for (const Scale* block : stack.blocks) x = (*block)(x);
    return x;
  };
  Stack plain;
  test::Materialize(plain, at::kCPU);
  for (const bool sharded : {true, false}) {
    for (int failing_run = 0; failing_run < kPasses * kBlocks; ++failing_run) {
      // Rank 0 does its work, rank 1 fails at it, and rank 2 has none.
      test::RunRanksStrictly(3, at::kCPU, [&](const Group& group) {
        const at::NoGradGuard no_grad;
        Stack stack;
        int runs = 0;
        for (Scale* block : stack.blocks) {
          block->Wrap([&](const auto& inner, const nn::Tensors& inputs) {
            if (group.rank() == 1 && runs++ == failing_run) throw std::bad_alloc();
            return inner(inputs);
          });
        }
        Sharder sharder(group, {3, true, sharded});
        Place(sharder, stack);
        sharder.Begin();
        const int64_t before = test::CollectivesStarted();
        const auto work = [&] {
          for (int i = 0; i < kPasses; ++i) EXPECT_TRUE(pass(stack).equal(pass(plain)));
        };
        if (group.rank() == 0) work();
        if (group.rank() == 1) EXPECT_THROW(work(), std::bad_alloc);
        sharder.CompletePasses(stack, kPasses);
        sharder.End();
        EXPECT_EQ(test::CollectivesStarted() - before, sharded ? kPasses * kBlocks : 0);
        sharder.Begin();
        EXPECT_TRUE(pass(stack).equal(pass(plain)));
        sharder.CompletePasses(stack, 2);
        sharder.End();
      });
    }
  }
}

}  // namespace
}  // namespace vtrain::parallel
