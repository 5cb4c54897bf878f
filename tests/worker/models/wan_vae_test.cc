// Agreement with diffusers is tested in tests/parity.
#include <stdexcept>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/models/registry.h"

namespace vtrain::models {
namespace {

using testing::HasSubstr;

std::unique_ptr<VideoAutoencoder> Create(const char* config) {
  return AutoencoderNamed("wan").create(nlohmann::json::parse(config));
}

TEST(WanVae, LaterFramesDoNotChangeEarlierOnes) {
  for (const char* config : {R"({"base_dim": 4, "num_res_blocks": 1})",
                             R"({"base_dim": 4, "is_residual": true, "patch_size": 2})"}) {
    const auto model = Create(config);
    test::Materialize(*model, test::BestDevice());
    const auto reconstruct = [&](const at::Tensor& video) {
      return model->Decode(model->Encode(video).chunk(2, -1)[0]);
    };
    at::manual_seed(1);
    const at::Tensor video = at::randn({1, 9, 16, 32, 3}).to(test::BestDevice());
    EXPECT_TRUE(
        test::Close(reconstruct(video.narrow(1, 0, 5)), reconstruct(video).narrow(1, 0, 5), 1e-4));
  }
}

TEST(WanVae, DropsOutInTrainingOnly) {
  const auto model = Create(R"({"base_dim": 4, "dropout": 0.5})");
  test::Materialize(*model, at::kCPU);
  const at::Tensor video = at::ones({1, 1, 8, 8, 3});
  EXPECT_FALSE(model->Encode(video).equal(model->Encode(video)));
  model->SetTraining(false);
  EXPECT_TRUE(model->Encode(video).equal(model->Encode(video)));
}

TEST(WanVae, ReadsItsOwnConfig) {
  const auto config = Create(R"({"is_residual": true, "patch_size": 2, "z_dim": 48})")->Config();
  EXPECT_EQ(config["scale_factor_spatial"], 16);
  EXPECT_EQ(Create(config.dump().c_str())->Config(), config);
}

TEST(WanVae, NamesTheKeyAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"base_dims": 8})", "base_dims: unknown key; did you mean 'base_dim'?"},
      {R"({"base_dim": 2.5})", "base_dim: expected a whole number"},
      {R"({"z_dim": "many"})", "z_dim: expected a whole number"},
      {R"({"dim_mult": 2})", "dim_mult: expected a list"},
      {R"({"dim_mult": [1, 2]})", "temperal_downsample: needs 1 entries"},
      {R"({"in_channels": 4})", "in_channels: must be 3"},
      {R"({"latents_std": [1]})", "latents_std: needs z_dim entries"},
      {R"({"is_residual": true, "dim_mult": [1, 3, 4, 4]})", "dim_mult: these widths"},
  };
  for (const auto& [config, message] : cases) {
    const char* text = config;
    EXPECT_THAT([&] { Create(text); },
                testing::ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace vtrain::models
