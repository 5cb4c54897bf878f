// What holds for every architecture. Agreement with the published ones is tested in tests/parity.
#include <algorithm>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/tensors.h"
#include "worker/models/registry.h"

namespace vtrain::models {
namespace {

using nlohmann::json;

struct Case {
  const char* architecture;
  const char* config;
};

void PrintTo(const Case& one, std::ostream* out) { *out << one.architecture; }

class Architecture : public testing::TestWithParam<Case> {
 protected:
  static std::unique_ptr<VideoAutoencoder> Create(const json& config) {
    return AutoencoderNamed(GetParam().architecture).create(config);
  }

  at::Tensor Video(int64_t frames) const {
    const int64_t side = model->compression().space;
    at::manual_seed(1);
    return at::randn({2, frames, 2 * side, 3 * side, 3}).tanh();
  }
  int64_t ClipFrames() const { return model->compression().shortest + model->compression().time; }

  // With noise, as in training: a new model's means are nearly constant, and the norms of its
  // decoder would magnify their rounding.
  at::Tensor Reconstruct(const at::Tensor& video) const {
    const at::Tensor encoded = model->Encode(video);
    if (!model->variational()) return model->Decode(encoded);
    const at::Tensor mean = encoded.chunk(2, -1)[0];
    at::manual_seed(2);
    return model->Decode(mean + at::randn(mean.sizes()).to(mean.options()));
  }

  // The reconstruction, and all gradients in one vector.
  std::pair<at::Tensor, at::Tensor> Differentiate(const at::Tensor& video, at::Device device,
                                                  at::ScalarType type) const {
    nn::Tensors parameters;
    for (const nn::NamedParameter& named : model->Parameters()) {
      named.parameter->value =
          nn::InitialValue(named, RandomKey(1)).to(device, type).requires_grad_();
      parameters.push_back(named.parameter->value);
    }
    const at::Tensor decoded = Reconstruct(video.to(device, type));
    // Scaled, as a loss in fp16 is.
    const at::Tensor loss = 100 * (decoded.to(at::kFloat) - video.to(device)).square().mean();
    loss.backward();
    nn::Tensors gradients;
    for (const at::Tensor& parameter : parameters) {
      if (parameter.grad().defined()) gradients.push_back(parameter.grad().flatten());
    }
    return {decoded, at::cat(gradients)};
  }

  const std::unique_ptr<VideoAutoencoder> model = Create(json::parse(GetParam().config));
};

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

TEST_P(Architecture, StaysOnItsDevice) {
  for (const int64_t frames : {int64_t{1}, ClipFrames()}) {
    const auto expected = Differentiate(Video(frames), at::kCPU, at::kFloat);
    const int64_t reads = test::HostReads();
    const auto actual = Differentiate(Video(frames), test::FakeDevice(), at::kFloat);
    EXPECT_EQ(test::HostReads(), reads);
    EXPECT_TRUE(test::Close(actual.first, expected.first, 1e-4));
    EXPECT_TRUE(test::Close(actual.second, expected.second, 1e-4));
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

INSTANTIATE_TEST_SUITE_P(
    Tiny, Architecture,
    testing::Values(Case{"dc_ae", R"({"latent_channels": 4, "width_list": [8, 16, 32],
            "block_type": ["ResBlock", "ResBlock", "EViTS5_GLU"], "encoder_depth_list": [1, 1, 1],
            "decoder_depth_list": [1, 1, 1], "temporal_downsample": [true, true]})"},
                    Case{"hunyuan",
                         R"({"latent_channels": 4, "block_out_channels": [8, 8, 16],
            "layers_per_block": 1, "norm_num_groups": 2, "spatial_compression_ratio": 4})"},
                    Case{"wan", R"({"z_dim": 4, "base_dim": 8, "num_res_blocks": 1})"},
                    Case{"wf_vae", R"({"latent_dim": 4, "base_channels": 8,
            "encoder_energy_flow_hidden_size": 8, "decoder_energy_flow_hidden_size": 8,
            "norm_type": "aelayernorm", "t_interpolation": "trilinear"})"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace vtrain::models
