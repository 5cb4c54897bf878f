#include <stdexcept>
#include <tuple>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/models/registry.h"

namespace vtrain::models {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::Key;

constexpr const char* kMindSpeedExample = R"({"model_id": "wfvae", "from_pretrained": null,
    "encoder_energy_flow_hidden_size": 128, "latent_dim": 4, "norm_type": "aelayernorm",
    "t_interpolation": "trilinear", "use_tiling": false, "connect_res_layer_num": 1,
    "training": true})";
constexpr const char* kWfVaeLarge = R"({"attention_type": "AttnBlock3DFix", "base_channels": 192,
    "encoder_energy_flow_hidden_size": 128, "latent_dim": 16, "norm_type": "layernorm",
    "t_interpolation": "trilinear", "scale": [1, 1, 1, 1], "shift": [0, 0, 0, 0]})";

std::unique_ptr<VideoAutoencoder> Create(const char* architecture, const char* config) {
  return AutoencoderNamed(architecture).create(json::parse(config));
}

int64_t Size(const char* architecture, const char* config) {
  const auto model = Create(architecture, config);
  int64_t size = 0;
  for (const nn::NamedParameter& named : model->Parameters()) {
    EXPECT_FALSE(named.parameter->value.defined());
    size += named.parameter->size();
  }
  return size;
}

// Counted in the published implementations, without WF-VAE's fixed kernels.
TEST(PublishedConfigs, HaveThePublishedSizes) {
  EXPECT_EQ(Size("dc_ae", "{}"), 459'462'147);
  EXPECT_EQ(Size("hunyuan", "{}"), 246'478'803);
  EXPECT_EQ(Size("sd_vae", "{}"), 83'653'863);
  EXPECT_EQ(Size("wf_vae", kMindSpeedExample), 146'496'708);
  EXPECT_EQ(Size("wf_vae", kWfVaeLarge), 317'081'244);
}

TEST(PublishedConfigs, TencentsBecomesDiffusers) {
  const auto model = AutoencoderOfClass("AutoencoderKLCausal3D")
                         .create({{"down_block_types", json(4, "DownEncoderBlockCausal3D")},
                                  {"up_block_types", json(4, "UpDecoderBlockCausal3D")},
                                  {"time_compression_ratio", 4},
                                  {"sample_size", 256},
                                  {"sample_tsize", 64}});
  EXPECT_EQ(model->Config(),
            Create("hunyuan", R"({"sample_size": 256, "sample_tsize": 64})")->Config());
  EXPECT_THAT(model->Import({{"vae.quant_conv.bias", {}}}), ElementsAre(Key("quant_conv.bias")));
}

TEST(PublishedConfigs, StableDiffusionLeavesUnknownAndDoubledTensorsForTheStrictCheck) {
  EXPECT_THAT(Create("sd_vae", "{}")
                  ->Import({{"encoder.norm_out.bias", {}},
                            {"encoder.conv_norm_out.bias", {}},
                            {"decoder.up.4.block.0.norm1.bias", {}},
                            {"loss.logvar", {}}}),
              ElementsAre(Key("decoder.up.4.block.0.norm1.bias"), Key("encoder.conv_norm_out.bias"),
                          Key("encoder.norm_out.bias")));
}

TEST(PublishedConfigs, MindSpeedGetsStatisticsAsItsShiftAndScale) {
  const auto [config, tensors] = Create("wf_vae", kMindSpeedExample)
                                     ->Publish({}, LatentStatistics{{1, 2, 3, 4}, {0.5, 0, 2, 4}});
  EXPECT_EQ(config["shift"], json({1, 2, 3, 4}));
  EXPECT_EQ(config["scale"], json({2, 1, 0.5, 0.25}));
  EXPECT_TRUE(test::Close(tensors.at("shift"), at::arange(1, 5).view({1, 4, 1, 1, 1}), 0));
  EXPECT_TRUE(
      test::Close(tensors.at("scale"), at::tensor({2.0, 1.0, 0.5, 0.25}).view({1, 4, 1, 1, 1}), 0));
}

TEST(PublishedConfigs, NameTheKeyAtFault) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"dc_ae", R"({"widths_list": []})", "widths_list: unknown key; did you mean 'width_list'?"},
      {"dc_ae", R"({"width_list": [32]})", "block_type: needs 1 entries"},
      {"dc_ae", R"({"width_list": [8, 8, 8, 16, 32, 32]})", "width_list: a stage with attention"},
      {"dc_ae", R"({"width_list": [8, 64, 64, 64, 64, 128]})", "width_list: each must divide"},
      {"dc_ae", R"({"latent_channels": 48})", "latent_channels: must divide"},
      {"dc_ae", R"({"latents_mean": [0]})", "latents_mean: needs 128 entries"},
      {"hunyuan", R"({"act_fn": "relu"})", R"(act_fn: must be "silu", not "relu")"},
      {"hunyuan", R"({"time_compression_ratio": 8})", "time_compression_ratio: must be 4"},
      {"hunyuan", R"({"norm_num_groups": 48})", "block_out_channels: must be multiples"},
      {"hunyuan", R"({"spatial_compression_ratio": 16})", "spatial_compression_ratio: must be"},
      {"hunyuan", R"({"up_block_types": ["UpBlock2D"]})", "up_block_types: needs as many"},
      {"sd_vae", R"({"block_out_channels": []})", "block_out_channels: needs 1 to 12"},
      {"sd_vae", R"({"norm_num_groups": 48})", "block_out_channels: must be multiples"},
      {"sd_vae", R"({"up_block_types": ["AttnUpDecoderBlock2D"]})", "up_block_types: must be"},
      {"sd_vae", R"({"sample_size": "big"})", "sample_size: expected a whole number"},
      {"wf_vae", R"({"norm_type": "rmsnorm"})", "norm_type: must be one of"},
      {"wf_vae", R"({"base_channels": 48})", "base_channels: must be a multiple of 32"},
      {"wf_vae", R"({"attention_type": "AttnBlock3D"})", "attention_type: must be"},
      {"wf_vae", R"({"l1_upsample_block": "Spatial2xTime2x3DUpsample"})",
       R"(l1_upsample_block: must be "Upsample")"},
      {"wf_vae", R"({"from_pretrained": "a.pt"})", "from_pretrained: name the weights"},
  };
  for (const auto& one : cases) {
    EXPECT_THAT(
        [&] { Create(std::get<0>(one), std::get<1>(one)); },
        testing::ThrowsMessage<std::invalid_argument>(testing::StartsWith(std::get<2>(one))));
  }
}

}  // namespace
}  // namespace vtrain::models
