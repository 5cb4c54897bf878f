#include "worker/models/t5/config.h"

#include <string_view>
#include <vector>

#include "worker/models/activation.h"
#include "worker/models/config_reader.h"
#include "worker/models/foreign_keys.h"

namespace vtrain::models::t5 {
namespace {

EncoderConfig Defaults(bool umt5) {
  if (!umt5) return {};
  return {.umt5 = true,
          .vocab_size = 250112,
          .d_ff = 1024,
          .num_layers = 8,
          .num_heads = 6,
          .feed_forward_proj = "gated-gelu"};
}

void ReadFeedForward(ConfigReader& reader, EncoderConfig& config) {
  constexpr std::string_view kGated = "gated-";
  std::string& kind = config.feed_forward_proj;
  reader.Read("feed_forward_proj", kind);
  config.is_gated_act = kind.starts_with(kGated);
  config.dense_act_fn =
      kind == "gated-gelu" ? "gelu_new" : kind.substr(config.is_gated_act ? kGated.size() : 0);
  ActivationNamed("feed_forward_proj", config.dense_act_fn);
  reader.Read("is_gated_act", config.is_gated_act);
  reader.Read("dense_act_fn", config.dense_act_fn);
  ActivationNamed("dense_act_fn", config.dense_act_fn);
}

}  // namespace

EncoderConfig EncoderConfig::FromJson(const nlohmann::json& json, bool umt5) {
  EncoderConfig config = Defaults(umt5);
  std::vector<std::string> own{"is_decoder", "hidden_size", "num_attention_heads",
                               "num_hidden_layers", "head_dim"};
  const nlohmann::json defaults = config.ToJson();
  for (const auto& item : defaults.items()) own.push_back(item.key());

  ConfigReader reader(WithoutForeignKeys(json, own));
  std::string model_type = defaults["model_type"];
  reader.ReadChoice("model_type", model_type, {model_type, "mt5"});
  reader.Read("vocab_size", config.vocab_size);
  reader.Read("d_model", config.d_model);
  reader.Read("d_kv", config.d_kv);
  reader.Read("d_ff", config.d_ff);
  reader.Read("num_layers", config.num_layers);
  reader.Read("num_heads", config.num_heads);
  reader.Read("relative_attention_num_buckets", config.relative_attention_num_buckets);
  reader.Read("relative_attention_max_distance", config.relative_attention_max_distance);
  reader.Read("layer_norm_epsilon", config.layer_norm_epsilon);
  ReadFeedForward(reader, config);
  reader.ReadDerived("is_decoder", false);
  // transformers' other names for four of the keys.
  reader.ReadDerived("hidden_size", config.d_model);
  reader.ReadDerived("head_dim", config.d_kv);
  reader.ReadDerived("num_hidden_layers", config.num_layers);
  reader.ReadDerived("num_attention_heads", config.num_heads);
  reader.RefuseUnknownKeys();

  Require(config.layer_norm_epsilon > 0, "layer_norm_epsilon", "must be above 0");
  Require(config.relative_attention_num_buckets >= 4, "relative_attention_num_buckets",
          "must be at least 4");
  Require(config.relative_attention_max_distance > config.relative_attention_num_buckets / 4,
          "relative_attention_max_distance",
          "must be more than a quarter of relative_attention_num_buckets");
  return config;
}

nlohmann::json EncoderConfig::ToJson() const {
  return {{"model_type", umt5 ? "umt5" : "t5"},
          {"vocab_size", vocab_size},
          {"d_model", d_model},
          {"d_kv", d_kv},
          {"d_ff", d_ff},
          {"num_layers", num_layers},
          {"num_heads", num_heads},
          {"relative_attention_num_buckets", relative_attention_num_buckets},
          {"relative_attention_max_distance", relative_attention_max_distance},
          {"layer_norm_epsilon", layer_norm_epsilon},
          {"feed_forward_proj", feed_forward_proj},
          {"dense_act_fn", dense_act_fn},
          {"is_gated_act", is_gated_act}};
}

}  // namespace vtrain::models::t5
