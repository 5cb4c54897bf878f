#include "worker/parallel/sharder.h"

#include <gtest/gtest.h>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "tests/support/strict_backend.h"
#include "tests/support/tensors.h"
#include "worker/nn/block.h"

namespace vtrain::parallel {
namespace {

constexpr int64_t kWidth = 100;
constexpr int kBlocks = 4;

class Scale final : public nn::Block {
 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override {
    return {inputs[0] * weight_.value + bias_.value};
  }
  nn::Parameter& weight_ = AddParameter("weight", {.shape = {kWidth}, .mean = 1, .spread = 0.5});
  nn::Parameter& bias_ = AddParameter("bias", {.shape = {kWidth}, .spread = 0.5});
};

class Stack final : public nn::Module {
 public:
  Stack() {
    for (int i = 0; i < kBlocks; ++i) Add<Scale>(std::to_string(i));
  }

  // Sample n leaves out block n, so that ranks use different parameters.
  at::Tensor Loss(int sample, at::Device device = at::kCPU) {
    at::Tensor x = at::full({kWidth}, sample + 1.0, at::device(device));
    for (const auto& [name, block] : Blocks()) {
      if (name != std::to_string(sample)) x = (*block)(x);
    }
    return x.square().sum();
  }
};

at::Tensor SummedGradients(int samples) {
  Stack stack;
  const FlatParameters flat(stack, at::kCPU);
  flat.InitializeRandomly(RandomKey(1));
  for (int sample = 0; sample < samples; ++sample) stack.Loss(sample).backward();
  return flat.gradients();
}

// Two samples a rank.
void ExpectSumOfAllSamples(const Group& group) {
  Stack stack;
  Sharder sharder(group);
  const FlatParameters& flat = sharder.Place(stack);
  flat.InitializeRandomly(RandomKey(1));
  sharder.Backward(stack.Loss(group.rank(), group.device()), {{&flat, false}});
  sharder.Backward(stack.Loss(group.rank() + group.size(), group.device()), {{&flat, true}});
  sharder.FinishReduction();
  EXPECT_TRUE(test::Close(flat.gradients(), SummedGradients(2 * group.size()), 1e-6));
  const at::Tensor squares = sharder.OwnedGradients(flat).square().sum();
  group.Sum(squares);
  EXPECT_TRUE(test::Close(squares, flat.gradients().square().sum(), 1e-5));
}

TEST(Sharder, SumsGradientsWhenRanksUseDifferentParameters) {
  for (const int size : {1, 2, 3}) test::RunRanksStrictly(size, at::kCPU, ExpectSumOfAllSamples);
}

TEST(Sharder, SumsGradientsOverTheRealBackend) {
  const Group group =
      Group::Connect({.store = c10::make_intrusive<c10d::HashStore>()}, test::BestDevice());
  ExpectSumOfAllSamples(group);
  EXPECT_EQ(group.FromRankZero(-5), -5);
  group.Close();
}

TEST(Sharder, SendsDuringTheLastBackwardPassOnly) {
  test::RunRanksStrictly(1, at::kCPU, [](const Group& group) {
    Stack stack;
    Sharder sharder(group);
    const FlatParameters& flat = sharder.Place(stack);
    int64_t sent_before_first_block = -1;
    stack.Blocks().front().second->Wrap([&](const auto& inner, const nn::Tensors& inputs) {
      nn::Tensors outputs = inner(inputs);
      outputs[0].register_hook(
          [&](const at::Tensor&) { sent_before_first_block = test::CollectivesStarted(); });
      return outputs;
    });
    sharder.Backward(stack.Loss(kBlocks), {{&flat, false}});
    EXPECT_EQ(test::CollectivesStarted(), 0);
    sharder.Backward(stack.Loss(kBlocks), {{&flat, true}});
    sharder.FinishReduction();
    EXPECT_EQ(sent_before_first_block, kBlocks - 1);
    EXPECT_EQ(test::CollectivesStarted(), kBlocks);
  });
}

TEST(Sharder, LeavesOtherModulesGradientsAlone) {
  test::RunRanksStrictly(1, at::kCPU, [](const Group& group) {
    Stack trained;
    Stack other;
    Sharder sharder(group);
    const FlatParameters& trained_flat = sharder.Place(trained);
    const FlatParameters& other_flat = sharder.Place(other);
    trained_flat.InitializeRandomly(RandomKey(1));
    other_flat.InitializeRandomly(RandomKey(2));
    sharder.Backward(trained.Loss(0) * other.Loss(0), {{&trained_flat, true}});
    sharder.FinishReduction();
    EXPECT_TRUE(trained_flat.gradients().any().item<bool>());
    EXPECT_FALSE(other_flat.gradients().any().item<bool>());
  });
}

}  // namespace
}  // namespace vtrain::parallel
