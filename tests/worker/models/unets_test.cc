#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/strict_backend.h"
#include "tests/support/tensors.h"
#include "tests/worker/models/tiny_unets.h"
#include "worker/parallel/recompute.h"
#include "worker/parallel/sharder.h"

namespace vtrain::models::unet {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using testing::ThrowsMessage;

class EachUnet : public testing::TestWithParam<std::string> {
 protected:
  TinyUnets networks{GetParam()};
};
INSTANTIATE_TEST_SUITE_P(, EachUnet, testing::ValuesIn(TinyUnetNames()),
                         [](const auto& info) { return info.param; });

TEST_P(EachUnet, RunsItsBlocksOnceInOrder) {
  std::vector<std::string> expected, actual;
  for (const auto& [name, block] : networks.Blocks()) {
    expected.push_back(name);
    block->Wrap([&actual, name](const auto& inner, const nn::Tensors& inputs) {
      actual.push_back(name);
      return inner(inputs);
    });
  }
  networks.Differentiate();
  EXPECT_EQ(actual, expected);
}

TEST_P(EachUnet, AgreesAcrossTypesAndDevices) {
  const nn::Tensors exact = networks.Differentiate(at::kDouble);
  for (const auto& [type, tolerance] : {std::pair{at::kFloat, 1e-4}, {at::kBFloat16, 0.1}}) {
    const nn::Tensors actual = networks.Differentiate(at::device(test::BestDevice()).dtype(type));
    EXPECT_EQ(actual.front().scalar_type(), type);
    EXPECT_TRUE(test::Close(actual.front(), exact.front(), tolerance)) << type;
    EXPECT_TRUE(test::Close(Joined(actual), Joined(exact), tolerance)) << type;
  }
}

TEST_P(EachUnet, HasTheSameGradientsWhenRecomputed) {
  networks.SetTraining(true);
  at::manual_seed(1);
  const at::Tensor expected = Joined(networks.Differentiate());
  for (const auto& [name, block] : networks.Blocks()) parallel::Recompute(*block);
  at::manual_seed(1);
  EXPECT_TRUE(test::Close(Joined(networks.Differentiate()), expected, 1e-5));
}

TEST_P(EachUnet, HasTheSameGradientsWhenFullySharded) {
  const nn::Tensors plain = networks.Differentiate();
  std::map<std::string, at::Tensor> expected;
  for (const nn::NamedParameter& named : networks.Parameters()) {
    if (!named.parameter->frozen) expected.emplace(named.name, plain[expected.size() + 1]);
  }
  test::RunRanksStrictly(2, at::kCPU, [&](const parallel::Group& group) {
    TinyUnets own(GetParam());
    parallel::Sharder sharder(group, {2, true, true});
    parallel::ShardedModule& placed = sharder.Place(own);
    const auto part = [](const auto& slice, const at::Tensor& whole) {
      return whole.flatten().narrow(0, slice.begin, slice.count);
    };
    for (const auto& slice : placed.slices()) {
      slice.In(placed.master()).copy_(part(slice, RandomValue(slice.named)));
    }
    sharder.Begin();
    sharder.Backward(own.Predict().square().sum() / 2, placed, true);
    sharder.End();
    nn::Tensors actual, wanted;
    for (const auto& slice : placed.slices()) {
      if (slice.named.parameter->frozen) continue;
      actual.push_back(slice.In(placed.gradients()));
      wanted.push_back(part(slice, expected.at(slice.named.name)));
    }
    EXPECT_TRUE(test::Close(Joined(actual), Joined(wanted), 1e-5));
  });
}

TEST_P(EachUnet, TakesAnAdapterOnEveryMatrix) {
  const auto matrices = [&] {
    return std::ranges::count_if(networks.Parameters(), [](const nn::NamedParameter& named) {
      return named.parameter->shape.size() == 2;
    });
  };
  const int64_t before = matrices();
  for (const auto& [name, module] : networks.Descendants()) {
    if (auto* linear = dynamic_cast<nn::Linear*>(module)) linear->AddAdapter(2, 1);
  }
  EXPECT_EQ(matrices(), 3 * before);
  EXPECT_NO_THROW(networks.Differentiate()) << "autograd refuses a parameter that is not used";
}

DynamiCrafterUnet::Inputs VideoInputs() {
  at::manual_seed(1);
  return {at::randn({2, 3, 4, 4, 4}), at::rand({2}) * 1000, at::randn({2, 3, 5, 6}),
          at::randn({2, 1, 4, 6})};
}

void Randomise(nn::Module& module) {
  for (const nn::NamedParameter& named : module.Parameters()) {
    named.parameter->value = RandomValue(named);
  }
}

TEST(DynamiCrafter, DropsOutOnlyWhileTraining) {
  const DynamiCrafterUnet::Inputs inputs = VideoInputs();
  nn::Tensors changes;
  // The temporal convolutions have a rate of their own.
  for (const double rate : {0.0, 0.5}) {
    DynamiCrafterConfig config = TinyVideoConfig();
    config.dropout = rate;
    DynamiCrafterUnet unet(config);
    Randomise(unet);
    changes.push_back(unet.Predict(inputs));
    unet.SetTraining(false);
    EXPECT_TRUE(unet.Predict(inputs).equal(unet.Predict(inputs)));
    changes.back() = (changes.back() - unet.Predict(inputs)).norm();
  }
  EXPECT_GT(changes[0].item<double>(), 0);
  EXPECT_GT(changes[1].item<double>(), 1.5 * changes[0].item<double>());
}

TEST(DynamiCrafter, HasADefaultFrameStride) {
  DynamiCrafterUnet unet(TinyVideoConfig());
  Randomise(unet);
  unet.SetTraining(false);
  DynamiCrafterUnet::Inputs inputs = VideoInputs();
  const at::Tensor without = unet.Predict(inputs);
  for (const double stride : {3.0, 1.0}) {
    inputs.frame_strides = at::full({2}, stride);
    EXPECT_EQ(unet.Predict(inputs).equal(without), stride == 3);
  }
}

TEST(Unets, NameAnInputThatDoesNotFit) {
  const auto says = [](const char* text) { return ThrowsMessage<c10::Error>(HasSubstr(text)); };
  DynamiCrafterUnet video(TinyVideoConfig());
  const auto [latent, timesteps, text, image, none] = VideoInputs();
  const auto predict = [&](const DynamiCrafterUnet::Inputs& inputs) {
    return [&video, inputs] { video.Predict(inputs); };
  };
  EXPECT_THAT(predict({latent[0], timesteps, text, image}), says("is not [B, T, H, W, 4]"));
  EXPECT_THAT(predict({latent, timesteps[0], text, image}), says("the timesteps [] are not one"));
  EXPECT_THAT(predict({latent, timesteps, text.narrow(1, 0, 2), image}),
              says("the text [2, 2, 5, 6] is not [2, 1 or 3, tokens, 6]"));
  EXPECT_THAT(predict({latent, timesteps, text, none}), says("the image"));

  const SdInputs inputs{latent, timesteps, text};
  SdUnet unet(TinySdConfig(false));
  ControlNet pose({TinySdConfig(false).trunk});
  Randomise(unet);
  Randomise(pose);
  EXPECT_THAT([&] { pose.Residuals(inputs, inputs.latent); }, says("not [2, 1 or 3, 32, 32, 3]"));
  EXPECT_THAT([&] { unet.Predict(inputs, {inputs.latent}); }, says("takes 5 ControlNet residuals"));
  EXPECT_THAT([&] { unet.Predict(inputs, nn::Tensors(5, inputs.latent)); },
              says("residual 0 is [2, 3, 4, 4, 4], not [2, 3, 4, 4, 8]"));
}

TEST(ControlNet, CopiesWhatTheUnetHas) {
  const std::string temporal = "mid_block.resnets.0.tem_conv.weight";
  ControlNet control({TinySdConfig(true).trunk});
  std::map<std::string, at::Tensor> weights;
  for (const bool has_temporal : {false, true}) {
    SdUnet unet(TinySdConfig(has_temporal));
    for (const nn::NamedParameter& named : unet.Parameters()) {
      weights[named.name] = RandomValue(named);
    }
    const auto copied = control.InitialWeights(weights, RandomKey(1));
    EXPECT_EQ(copied.at(temporal).any().item<bool>(), has_temporal);
    EXPECT_FALSE(copied.at("conv_in.bias").is_alias_of(weights.at("conv_in.bias")));
  }
  const auto copy = [&] { control.InitialWeights(weights, RandomKey(1)); };
  weights["conv_in.bias"] = at::zeros({3});
  EXPECT_THAT(copy, ThrowsMessage<std::invalid_argument>(
                        "conv_in.bias: is [3] in the UNet, but [8] in the ControlNet"));
  weights.erase("conv_in.bias");
  EXPECT_THAT(copy, ThrowsMessage<std::invalid_argument>(HasSubstr("the UNet lacks it")));
}

// Each key is refused by name when it alone has its value.
template <typename Config>
void ExpectEachRefused(const char* text) {
  const nlohmann::json all = nlohmann::json::parse(text);
  for (const auto& item : all.items()) {
    const nlohmann::json config{{item.key(), item.value()}};
    EXPECT_THAT([&] { Config::FromJson(config); },
                ThrowsMessage<std::invalid_argument>(StartsWith(item.key() + ": ")));
  }
  EXPECT_THROW(Config::FromJson(nlohmann::json::array()), std::invalid_argument);
}

TEST(Unets, RefuseOtherModelsOptionsByName) {
  ExpectEachRefused<SdUnetConfig>(R"({
      "use_linear_projection": true, "attention_head_dim": [5, 10, 20, 20], "dropout": 0.1,
      "addition_embed_type": "text_time", "transformer_layers_per_block": [1, 2, 10],
      "mid_block_type": null, "time_cond_proj_dim": 256, "norm_num_groups": 7, "norm_eps": 0,
      "down_block_types": ["DownBlock2D"], "block_out_channels": [], "layer_per_block": 2,
      "up_block_types": ["UpBlock2D", "UpBlock2D", "UpBlock2D", "UpBlock3D"]})");
  ExpectEachRefused<ControlNetConfig>(R"({
      "global_pool_conditions": true, "controlnet_conditioning_channel_order": "bgr",
      "conditioning_embedding_out_channels": [], "out_channels": 4, "attention_head_dim": 7})");
  ExpectEachRefused<DynamiCrafterConfig>(R"({
      "use_relative_position": true, "temporal_conv": false, "model_channels": 48, "dropout": 1,
      "channel_mult": [2, 4], "attention_resolutions": [16], "num_head_channels": 7, "fs": 1})");
  ExpectEachRefused<ResamplerConfig>(R"({"depth": 0, "heads": 1048576, "width": 8})");
}

TEST(SdUnetConfig, TakesAValueForEachLevelIfAllAgree) {
  const auto config = SdUnetConfig::FromJson(nlohmann::json::parse(
      R"({"attention_head_dim": [4, 4, 4, 4], "transformer_layers_per_block": [1, 1, 1, 1]})"));
  EXPECT_EQ(config.trunk.heads, 4);
}

}  // namespace
}  // namespace vtrain::models::unet
