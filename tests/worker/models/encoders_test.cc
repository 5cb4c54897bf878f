#include <gmock/gmock.h>

#include "tests/support/tensors.h"
#include "tests/worker/models/tiny_encoders.h"
#include "worker/models/clip/open_clip.h"
#include "worker/models/clip/preprocessor.h"
#include "worker/models/clip/projected_vision.h"
#include "worker/models/clip/text.h"
#include "worker/models/clip/vision.h"
#include "worker/models/t5/encoder.h"

namespace vtrain::models {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::StartsWith;
using testing::ThrowsMessage;

template <typename Model, typename... Args>
std::string Refusal(const char* config, Args... args) {
  try {
    const Model model(json::parse(config), args...);
  } catch (const std::invalid_argument& error) {
    return error.what();
  }
  return "";
}

TEST(Encoders, T5PassesOverKeysForOtherPartsInAPublishedConfig) {
  const t5::Encoder model(json::parse(R"({
      "_name_or_path": "google/umt5-xxl", "architectures": ["UMT5EncoderModel"],
      "classifier_dropout": 0.0, "d_ff": 10240, "d_kv": 64, "d_model": 4096,
      "decoder_start_token_id": 0, "dense_act_fn": "gelu_new", "dropout_rate": 0.1,
      "eos_token_id": 1, "feed_forward_proj": "gated-gelu", "initializer_factor": 1.0,
      "is_encoder_decoder": true, "is_gated_act": true, "layer_norm_epsilon": 1e-06,
      "model_type": "umt5", "num_beams": 4, "num_decoder_layers": 24, "num_heads": 64,
      "num_labels": 2, "num_layers": 24, "output_past": true, "pad_token_id": 0,
      "relative_attention_max_distance": 128, "relative_attention_num_buckets": 32,
      "scalable_attention": true, "tie_word_embeddings": false, "tokenizer_class": "T5Tokenizer",
      "torch_dtype": "float32", "transformers_version": "4.48.0.dev0", "use_cache": true,
      "vocab_size": 256384})"),
                          /*umt5=*/true);
  EXPECT_EQ(model.width(), 4096);
  EXPECT_EQ(model.vocabulary_size(), 256384);
}

TEST(Encoders, T5RefusesABadConfigByItsKey) {
  for (const auto& [config, message] : std::map<const char*, const char*>{
           {R"({"layers": 2})", "layers: unknown key"},
           {R"({"model_type": "t5", "num_layer": 2})", "num_layer: unknown key; did you mean"},
           {R"({"model_type": "umt5"})", "model_type: must be one of"},
           {R"({"model_type": "t5", "hidden_size": 8})", "hidden_size: must be 512"},
           {R"({"is_decoder": true})", "is_decoder: must be false"},
           {R"({"d_model": 0})", "d_model: expected a whole number"},
           {R"({"feed_forward_proj": "gated-tanh"})", "feed_forward_proj: must be one of"},
           {R"({"relative_attention_num_buckets": 3})", "relative_attention_num_buckets:"},
           {R"({"relative_attention_max_distance": 8})", "relative_attention_max_distance:"},
           {"[1]", "config: expected keys"}}) {
    EXPECT_THAT(Refusal<t5::Encoder>(config, /*umt5=*/false), StartsWith(message));
  }
}

TEST(Encoders, ClipRefusesABadConfigByItsKey) {
  for (const auto& [config, message] : std::map<const char*, const char*>{
           {R"({"architectures": [], "hiden_size": 8})", "hiden_size: unknown key"},
           {R"({"model_type": "siglip_vision_model"})", "model_type: must be"},
           {R"({"model_type": "siglip", "vision_config": {}})", "model_type: must be"},
           {R"({"num_attention_heads": 7})", "num_attention_heads: must divide"},
           {R"({"patch_size": 15})", "patch_size: must divide"},
           {R"({"hidden_act": "tanh"})", "hidden_act: must be one of"}}) {
    EXPECT_THAT(Refusal<clip::Vision>(config), StartsWith(message));
    EXPECT_THAT(Refusal<clip::ProjectedVision>(config), StartsWith(message));
  }
  EXPECT_THAT(Refusal<clip::ProjectedVision>(R"({"projection_dim": 0})"),
              StartsWith("projection_dim: expected"));
  EXPECT_THAT(Refusal<clip::Text>(R"({"model_type": "clip_vision_model"})"),
              StartsWith("model_type: must be"));
}

TEST(Encoders, ThePreprocessorRefusesWhatGivesNoFixedSquare) {
  for (const auto& [config, message] : std::map<const char*, const char*>{
           {R"({"do_center_crop": false})", "size: must give an equal"},
           {R"({"crop_size": {"height": 8, "width": 9}})", "crop_size: must give an equal"},
           {R"({"crop_size": 256})", "crop_size: must not be larger"},
           {R"({"size": {"longest_edge": 9}})", "size: expected `shortest_edge`"},
           {R"({"size": "big"})", "size: expected a whole number"},
           {R"({"do_resize": false})", "do_resize: must be true"},
           {R"({"resample": 1})", "resample: must be one of"},
           {R"({"image_std": [1, 0, 1]})", "image_std:"}}) {
    EXPECT_THAT(Refusal<clip::Preprocessor>(config), StartsWith(message));
  }
}

TEST(Encoders, T5TakesTheEmbeddingUnderEitherName) {
  const t5::Encoder model(TinyT5(), /*umt5=*/false);
  const at::Tensor x = at::zeros(1);
  for (const char* name : {"shared.weight", "encoder.embed_tokens.weight"}) {
    EXPECT_THAT(model.Import({{name, x}, {"lm_head.weight", x}, {"decoder.a", x}, {"stray", x}}),
                ElementsAre(Key("shared.weight"), Key("stray")));
  }
}

TEST(Encoders, ClipTakesTensorsWithOrWithoutThePrefix) {
  const clip::Vision model(TinyClip());
  const at::Tensor x = at::zeros(1);
  for (const std::string prefix : {"", "vision_model."}) {
    EXPECT_THAT(model.Import({{prefix + "pre_layrnorm.bias", x},
                              {prefix + "embeddings.position_ids", x},
                              {"stray", x}}),
                ElementsAre(Key("pre_layrnorm.bias"), Key("stray")));
  }
}

TEST(Encoders, ClipNamesAnImageOfTheWrongSize) {
  clip::Vision model(TinyClip());
  test::Materialize(model, at::kCPU);
  EXPECT_THAT([&] { model.HiddenStates(at::zeros({1, 12, 12, 3}), 1); },
              ThrowsMessage<c10::Error>(HasSubstr("takes RGB images of 8x8")));
}

TEST(Encoders, ClipNamesATextThatIsTooLong) {
  clip::Text model(TinyClipText());
  test::Materialize(model, at::kCPU);
  EXPECT_THAT([&] { model.Encode(at::zeros({1, 11}, at::kLong), 0); },
              ThrowsMessage<c10::Error>(HasSubstr("at most 10 tokens")));
}

TEST(Encoders, OpenClipsNamesLoseNothingThatDoesNotFit) {
  const at::Tensor x = at::zeros(4);
  const std::string query = "text_model.encoder.layers.0.self_attn.q_proj.bias";
  EXPECT_THAT(clip::ToOpenClip({{query, x}}), ElementsAre(Key(query)));
  EXPECT_THAT([&] { clip::FromOpenClip({{"transformer.resblocks.0.attn.in_proj_bias", x}}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("in_proj_bias: does not split")));
}

}  // namespace
}  // namespace vtrain::models
