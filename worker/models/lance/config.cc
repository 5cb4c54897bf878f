#include "worker/models/lance/config.h"

#include <numeric>
#include <string>

#include "worker/models/config_reader.h"

namespace vtrain::models::lance {
namespace {

using nlohmann::json;

// Calls `visit(key, member)` for each, in an order in which defaults follow from earlier ones.
template <typename Self, typename Visit>
void ForEachKey(Self& config, const Visit& visit) {
  visit("vocab_size", config.vocab_size);
  visit("hidden_size", config.hidden_size);
  visit("intermediate_size", config.intermediate_size);
  visit("num_hidden_layers", config.num_hidden_layers);
  visit("num_attention_heads", config.num_attention_heads);
  visit("num_key_value_heads", config.num_key_value_heads);
  visit("head_dim", config.head_dim);
  visit("attention_bias", config.attention_bias);
  visit("rms_norm_eps", config.rms_norm_eps);
  visit("rope_theta", config.rope_theta);
  visit("initializer_range", config.initializer_range);
  visit("tie_word_embeddings", config.tie_word_embeddings);
  visit("qk_norm", config.qk_norm);
  visit("multimodal_rope", config.multimodal_rope);
  visit("mrope_section", config.mrope_section);
  visit("latent_patch_size", config.latent_patch_size);
  visit("latent_channels", config.latent_channels);
  visit("interpolate_pos", config.interpolate_pos);
  visit("max_latent_size", config.max_latent_size);
  visit("max_num_frames", config.max_num_frames);
  visit("vision_width", config.vision_width);
  visit("connector", config.connector);
}

void FillDefaults(const ConfigReader& reader, Config& config) {
  if (!reader.Has("head_dim")) config.head_dim = config.hidden_size / config.num_attention_heads;
  if (!reader.Has("vision_width")) config.vision_width = config.hidden_size;
  if (!reader.Has("connector")) config.connector = config.vision_width != config.hidden_size;
  if (!reader.Has("multimodal_rope")) config.multimodal_rope = !config.mrope_section.empty();
  if (!config.multimodal_rope) {
    config.mrope_section.clear();
  } else if (config.mrope_section.empty()) {
    const int64_t frequencies = config.head_dim / 2, side = frequencies * 3 / 8;
    config.mrope_section = {frequencies - 2 * side, side, side};
  }
}

void Check(const Config& config) {
  Require(config.head_dim > 0 && config.head_dim % 2 == 0, "head_dim",
          "must be even; left out, it is hidden_size over num_attention_heads");
  Require(config.hidden_size >= 6 && config.hidden_size % 2 == 0, "hidden_size",
          "must be even, and at least 6");
  Require(config.num_attention_heads % config.num_key_value_heads == 0, "num_key_value_heads",
          "must divide num_attention_heads");
  Require(config.rms_norm_eps > 0, "rms_norm_eps", "must be above 0");
  Require(config.rope_theta > 0, "rope_theta", "must be above 0");
  Require(config.initializer_range > 0, "initializer_range", "must be above 0");
  Require(config.latent_patch_size.size() == 3 && config.latent_patch_size[0] == 1,
          "latent_patch_size", "must be [1, rows, columns], since an image has one frame");
  Require(config.connector || config.vision_width == config.hidden_size, "connector",
          "is needed, since vision_width is not hidden_size");
  const std::vector<int64_t>& section = config.mrope_section;
  Require(!config.multimodal_rope ||
              (section.size() == 3 && section[1] > 0 &&
               std::reduce(section.begin(), section.end()) == config.head_dim / 2),
          "mrope_section",
          "must be three numbers above 0 that add up to " + std::to_string(config.head_dim / 2));
}

bool IsWholeFile(const json& config) {
  return config.contains("model_type") || config.contains("architectures");
}

// transformers has kept these under two names.
void TakeRope(const json& text, json& own) {
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (!text.contains(key) || !text[key].is_object()) continue;
    const json& rope = text[key];
    RequireChoice(key, rope.value("rope_type", rope.value("type", json("default"))),
                  {"default", "mrope"});
    for (const char* name : {"rope_theta", "mrope_section"}) {
      if (rope.contains(name)) own[name] = rope[name];
    }
  }
}

}  // namespace

json OwnKeys(const json& published) {
  RequireChoice("model_type",
                published.value("model_type",
                                published.contains("num_hidden_layers") ? json("qwen2") : json()),
                {"qwen2", "qwen3", "qwen2_5_vl", "qwen2_5_vl_text"});
  json text = published;
  if (published.contains("text_config") && published["text_config"].is_object())
    text.update(published["text_config"]);
  if (published.contains("tie_word_embeddings"))
    text["tie_word_embeddings"] = published["tie_word_embeddings"];
  RequireChoice("hidden_act", text.value("hidden_act", json("silu")), json::array({"silu"}));
  Require(text.value("use_sliding_window", json()) != true, "use_sliding_window", "must be false");
  json own = json::object();
  const Config defaults;
  ForEachKey(defaults, [&](const char* key, const auto& /*value*/) {
    if (text.contains(key)) own[key] = text[key];
  });
  TakeRope(text, own);
  return own;
}

Config Config::FromJson(const json& json) {
  Config config;
  ConfigReader reader(IsWholeFile(json) ? OwnKeys(json) : json);
  ForEachKey(config, [&](const char* key, auto& value) { reader.Read(key, value); });
  reader.RefuseUnknownKeys();
  FillDefaults(reader, config);
  Check(config);
  return config;
}

json Config::ToJson() const {
  json config;
  ForEachKey(*this, [&](const char* key, const auto& value) { config[key] = value; });
  return config;
}

json Config::ToPublished() const {
  json config = ToJson();
  config.erase("mrope_section");
  config.update({{"model_type", multimodal_rope ? "qwen2_5_vl" : "qwen2"},
                 {"hidden_act", "silu"},
                 {"tie_word_embeddings", false},
                 {"use_sliding_window", false}});
  if (multimodal_rope)
    config["rope_scaling"] = {{"type", "mrope"}, {"mrope_section", mrope_section}};
  return config;
}

}  // namespace vtrain::models::lance
