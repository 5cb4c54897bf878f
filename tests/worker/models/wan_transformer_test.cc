#include <stdexcept>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/worker/models/tiny_denoiser.h"
#include "worker/parallel/recompute.h"

namespace vtrain::models {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::unique_ptr<Denoiser> Create(const char* config) {
  const json keys = json::parse(config);
  return DenoiserOfClass(keys.value("_class_name", "WanTransformer3DModel")).create(keys);
}

int64_t Size(const char* config) {
  const auto model = Create(config);
  int64_t size = 0;
  for (const nn::NamedParameter& named : model->Parameters()) size += named.parameter->size();
  return size;
}

// Counted in diffusers.
TEST(WanTransformer, HasThePublishedSizes) {
  EXPECT_EQ(Size(R"({"_class_name": "WanTransformer3DModel", "_diffusers_version": "0.33.0.dev0",
      "added_kv_proj_dim": null, "attention_head_dim": 128, "cross_attn_norm": true, "eps": 1e-06,
      "ffn_dim": 8960, "freq_dim": 256, "image_dim": null, "in_channels": 16,
      "num_attention_heads": 12, "num_layers": 30, "out_channels": 16, "patch_size": [1, 2, 2],
      "qk_norm": "rms_norm_across_heads", "rope_max_seq_len": 1024, "text_dim": 4096})"),
            1'418'996'800);
  EXPECT_EQ(Size("{}"), 14'288'491'584);
  EXPECT_EQ(Size(R"({"in_channels": 36, "image_dim": 1280, "added_kv_proj_dim": 5120})"),
            16'394'878'784);
  EXPECT_EQ(Size(R"({"in_channels": 36, "pos_embed_seq_len": null})"), 14'288'901'184);
  EXPECT_EQ(Size(R"({"in_channels": 48, "out_channels": 48, "num_attention_heads": 24,
      "ffn_dim": 14336, "num_layers": 30})"),
            4'999'787'712);
}

TEST(WanTransformer, TakesWansOwnConfig) {
  EXPECT_EQ(Create(R"({"_class_name": "WanModel", "dim": 1536, "eps": 1e-06, "ffn_dim": 8960,
      "freq_dim": 256, "in_dim": 16, "model_type": "t2v", "num_heads": 12, "num_layers": 30,
      "out_dim": 16, "text_len": 512})")
                ->Config(),
            Create(R"({"num_attention_heads": 12, "ffn_dim": 8960, "num_layers": 30})")->Config());
  EXPECT_EQ(Size(R"({"dim": 5120, "in_dim": 36, "model_type": "i2v"})"), 16'394'878'784);
  EXPECT_EQ(Size(R"({"dim": 5120, "in_dim": 36, "model_type": "i2v", "image_dim": null})"),
            14'288'901'184);
}

TEST(WanTransformer, NamesTheKeyAtFault) {
  const std::map<std::string, const char*> cases = {
      {"pos_embed_seq_len: ", R"({"pos_embed_seq_len": 514})"},
      {"qk_norm: ", R"({"qk_norm": "rms_norm"})"},
      {"attention_head_dim: ", R"({"attention_head_dim": 7})"},
      {"patch_size: ", R"({"patch_size": [2, 2]})"},
      {"added_kv_proj_dim: projects", R"({"added_kv_proj_dim": 5120})"},
      {"added_kv_proj_dim: must be 5120", R"({"added_kv_proj_dim": 8, "image_dim": 8})"},
      {"model_type: ", R"({"dim": 5120, "model_type": "vace"})"},
      {"num_layer: unknown key; did you mean 'num_layers'", R"({"num_layer": 2})"},
      {"'WanVACETransformer3DModel' is not a denoiser",
       R"({"_class_name": "WanVACETransformer3DModel"})"},
  };
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { Create(entry.second); },
                ThrowsMessage<std::invalid_argument>(testing::StartsWith(entry.first)));
  }
}

TEST(WanTransformer, RefusesInputsThatDoNotFit) {
  const auto model = TinyDenoiser();
  Denoiser::Inputs inputs = TinyInputs(1, at::kCPU);
  const auto predict = [&] { model->Predict(inputs); };
  inputs.image.reset();
  EXPECT_THAT(predict, ThrowsMessage<c10::Error>(HasSubstr("takes an image embedding")));
  for (const int64_t width : {5, 10}) {
    inputs.latent = at::zeros({1, 1, 2, width, 5});
    EXPECT_THAT(predict, ThrowsMessage<c10::Error>(HasSubstr("patches of [1, 2, 2], at most 4")));
  }
}

// Axes of size one can have any stride, which a complex view does not allow.
TEST(WanTransformer, RunsWithAnyAxisOfSizeOne) {
  for (int ones = 0; ones < 64; ++ones) {
    const auto size = [&](int bit, int64_t usual) { return (ones >> bit & 1) != 0 ? 1 : usual; };
    json config = TinyDenoiser()->Config();
    config.update({{"num_attention_heads", size(0, 2)},
                   {"attention_head_dim", 2 * size(1, 3)},
                   {"added_kv_proj_dim", nullptr}});
    const auto model = DenoiserNamed("wan_transformer").create(config);
    test::Materialize(*model, test::BestDevice());
    Denoiser::Inputs inputs = TinyInputs(size(2, 2), test::BestDevice());
    inputs.latent = at::randn({size(2, 2), size(3, 3), 2 * size(4, 2), 2 * size(5, 3), 5},
                              inputs.latent.options());
    EXPECT_TRUE(PredictionAndGradients(*model, inputs).isfinite().all().item<bool>()) << ones;
  }
}

TEST(WanTransformer, KeepsATensorThatIsThereInTwoSpellings) {
  const at::Tensor x = at::zeros({1});
  EXPECT_EQ(TinyDenoiser()->Import({{"head.head.bias", x}, {"proj_out.bias", x}}).size(), 2);
}

TEST(WanTransformer, GivesTheSameGradientsWhenRecomputed) {
  const auto model = TinyDenoiser();
  test::Materialize(*model, test::BestDevice());
  const Denoiser::Inputs inputs = TinyInputs(2, test::BestDevice());
  const at::Tensor expected = PredictionAndGradients(*model, inputs);
  ASSERT_EQ(model->Blocks().size(), 2);
  for (const auto& [name, block] : model->Blocks()) parallel::Recompute(*block);
  EXPECT_TRUE(test::Close(PredictionAndGradients(*model, inputs), expected, 1e-6));
}

}  // namespace
}  // namespace vtrain::models
