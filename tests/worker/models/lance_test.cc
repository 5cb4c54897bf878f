#include <ATen/core/grad_mode.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/models/lance/model.h"
#include "worker/models/lance/names.h"
#include "worker/models/lance/positions.h"

namespace vtrain::models::lance {
namespace {

using kernels::Span;
using nlohmann::json;
using testing::HasSubstr;
using testing::ThrowsMessage;

json Tiny(const json& changes = json::object()) {
  json config{{"vocab_size", 20},       {"hidden_size", 32},        {"intermediate_size", 24},
              {"num_hidden_layers", 2}, {"num_attention_heads", 2}, {"num_key_value_heads", 1},
              {"latent_channels", 3},   {"multimodal_rope", true},  {"initializer_range", 0.3}};
  config.update(changes);
  return config;
}

// Five tokens of text and then six of noise, or either part alone.
Pack PartOfASample(bool text, bool noise, at::Device device) {
  const auto range = [&](int64_t first, int64_t end) {
    return at::arange(first, end, at::device(device));
  };
  Pack pack{.positions = range(text ? 0 : 5, noise ? 11 : 5).expand({3, -1})};
  if (text) {
    pack.spans.push_back({5, Span::Mode::kCausal});
    pack.text_at = pack.token_ids = range(0, 5);
  }
  if (noise) {
    pack.spans.push_back({6, Span::Mode::kNoise});
    pack.latent_at = range(0, 6) + (text ? 5 : 0);
    pack.latents = range(0, 18).sin().view({6, 3});
    pack.times = range(0, 6) / 6;
    pack.cells = LatentCells({}, 1, 2, 3).to(device);
  }
  return pack;
}

TEST(Lance, GivesTheSameOnTheBestDeviceAndFromMemory) {
  Model model(Config::FromJson(Tiny()));
  test::Materialize(model, at::kCPU);
  const at::NoGradGuard no_grad;
  const at::Tensor whole = model.Hidden(PartOfASample(true, true, at::kCPU));
  const at::Device device = test::BestDevice();
  for (const auto& named : model.Parameters())
    named.parameter->value = named.parameter->value.to(device);
  Memory memory;
  EXPECT_TRUE(test::Close(model.Hidden(PartOfASample(true, false, device), &memory),
                          whole.slice(0, 0, 5), 1e-4));
  for (int again = 0; again < 2; ++again) {
    EXPECT_TRUE(test::Close(model.Hidden(PartOfASample(false, true, device), &memory),
                            whole.slice(0, 5), 1e-4));
  }
}

TEST(Lance, AGridBeyondThePublishedTableHasEmbeddingsOfItsOwn) {
  const at::Tensor table = CellEmbedding(LatentCells({}, 1, 2, 72), 32);
  EXPECT_EQ(std::get<0>(at::unique_dim(table, 0)).size(0), 144);
  const Config stretched{.interpolate_pos = true};
  EXPECT_TRUE(LatentCells(stretched, 2, 1, 4)[7].equal(at::tensor({15, 0, 48}, at::kLong)));
}

TEST(Lance, NewTokensStartAsTheMeanOfTheOld) {
  const at::Tensor table = at::randn({18, 32});
  const Imported imported = Import(Config::FromJson(Tiny({{"tie_word_embeddings", true}})),
                                   {{"model.embed_tokens.weight", table}});
  ASSERT_EQ(imported.tensors.size(), 2);
  for (const auto& [name, grown] : imported.tensors) {
    EXPECT_TRUE(test::Close(grown, at::cat({table, table.mean(0).expand({2, -1})}), 1e-6)) << name;
  }
}

TEST(Lance, AConfigSurvivesBeingPublishedAndABadOneNamesItsKey) {
  const Config config = Config::FromJson(Tiny({{"vision_width", 8}, {"qk_norm", false}}));
  EXPECT_EQ(Config::FromJson(config.ToPublished()).ToJson(), config.ToJson());
  for (const auto& [changes, message] : std::vector<std::pair<json, std::string>>{
           {{{"hidden_sise", 8}}, "did you mean 'hidden_size'"},
           {{{"mrope_section", {1, 1, 1}}},
            "mrope_section: must be three numbers above 0 that add up to 8"},
           {{{"num_key_value_heads", 3}}, "must divide num_attention_heads"},
           {{{"latent_patch_size", {2, 2, 2}}}, "latent_patch_size"},
           {{{"model_type", "llama"}}, "model_type: must be one of"},
           {{{"model_type", "qwen2"}, {"use_sliding_window", true}}, "use_sliding_window"},
           {{{"model_type", "qwen2"}, {"rope_scaling", {{"type", "yarn"}}}}, "rope_scaling"}}) {
    EXPECT_THAT([&] { Config::FromJson(Tiny(changes)); },
                ThrowsMessage<std::invalid_argument>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace vtrain::models::lance
