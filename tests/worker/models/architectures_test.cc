// What holds for every architecture. Agreement with the published ones is tested in tests/parity.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "tests/worker/models/tiny_architectures.h"

namespace vtrain::models {
namespace {

TEST_P(Architecture, CompressesAsItSays) {
  test::Materialize(*model, test::BestDevice());
  const auto [time, space, shortest] = model->compression();
  for (const int64_t frames : {int64_t{1}, shortest, shortest + time}) {
    const at::Tensor video = Video(frames).to(test::BestDevice());
    EXPECT_THAT(
        model->Encode(video).sizes().vec(),
        testing::ElementsAre(2, (frames + time - 1) / time, 2, 3, model->variational() ? 8 : 4));
    EXPECT_EQ(Reconstruct(video).sizes(), video.sizes());
  }
}

TEST_P(Architecture, RunsInSixteenBits) {
  const at::Tensor video = Video(ClipFrames());
  const auto expected = Differentiate(video, at::kCPU, at::kFloat);
  for (const auto& [type, epsilon] : {std::pair{at::kBFloat16, 0x1p-7}, {at::kHalf, 0x1p-10}}) {
    // Dozens of layers each round once or twice.
    const double tolerance = 16 * epsilon;
    const auto actual = Differentiate(video, test::BestDevice(), type);
    EXPECT_EQ(actual.first.scalar_type(), type);
    EXPECT_TRUE(test::Close(actual.first, expected.first, tolerance)) << type;
    EXPECT_TRUE(test::Close(actual.second, expected.second, tolerance)) << type;
  }
}

// The sharder fetches the next block by this order, and keeps the last layer resident.
TEST_P(Architecture, AddsBlocksInTheOrderOfUseAndItsLastLayerOutsideThem) {
  std::vector<std::string> added, used;
  for (const auto& [name, block] : model->Blocks()) {
    added.push_back(name);
    block->Wrap([&used, label = name](const auto& inner, const nn::Tensors& inputs) {
      used.push_back(label);
      return inner(inputs);
    });
  }
  test::Materialize(*model, at::kCPU);
  Reconstruct(Video(ClipFrames()));
  EXPECT_EQ(used, added);
  const auto parameters = model->Parameters();
  const auto last = std::ranges::find(parameters, model->last_layer(), &nn::NamedParameter::name);
  ASSERT_NE(last, parameters.end());
  EXPECT_EQ(last->block, nullptr);
}

TEST_P(Architecture, ReadsWhatItPublishes) {
  NamedTensors weights;
  for (const nn::NamedParameter& named : model->Parameters()) weights.try_emplace(named.name);
  const LatentStatistics statistics{{1, 2, 3, 4}, {0.5, 1, 2, 4}};
  const auto [config, tensors] = model->Publish(weights, statistics);
  EXPECT_EQ(config["latents_mean"], statistics.mean);
  EXPECT_EQ(config["latents_std"], statistics.deviation);
  const auto again = Create(config);
  EXPECT_EQ(again->Publish(weights, std::nullopt).config, config);
  EXPECT_EQ(again->Import(tensors).size(), weights.size());
}

INSTANTIATE_TEST_SUITE_P(Tiny, Architecture, TinyArchitectures(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace vtrain::models
