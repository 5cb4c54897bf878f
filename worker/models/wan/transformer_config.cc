#include "worker/models/wan/transformer_config.h"

#include <algorithm>
#include <string>
#include <vector>

#include "worker/models/config_reader.h"

namespace vtrain::models::wan {
namespace {

constexpr const char* kQueryKeyNorm = "rms_norm_across_heads";

bool IsNull(const nlohmann::json& json, const char* key) {
  return json.contains(key) && json[key].is_null();
}

nlohmann::json OrNull(int64_t size) { return size == 0 ? nlohmann::json() : nlohmann::json(size); }

void ReadVendorKeys(const nlohmann::json& json, ConfigReader& reader, TransformerConfig& config) {
  constexpr int64_t kClipWidth = 1280, kTextTokens = 512;
  int64_t width = 0;
  reader.Read("dim", width);
  reader.Read("num_heads", config.num_attention_heads);
  Require(width % config.num_attention_heads == 0, "num_heads", "must divide dim");
  config.attention_head_dim = width / config.num_attention_heads;
  reader.Read("in_dim", config.in_channels);
  reader.Read("out_dim", config.out_channels);
  reader.ReadDerived("text_len", kTextTokens);
  std::string type = "t2v";
  reader.ReadChoice("model_type", type, {"t2v", "i2v", "ti2v"});
  // Wan 2.2 writes "i2v" too, but has no image embedding.
  if (type == "i2v" && !IsNull(json, "image_dim")) {
    config.image_dim = kClipWidth;
    config.added_kv_proj_dim = width;
  }
}

void Check(const TransformerConfig& config) {
  constexpr int64_t kWidest = 1 << 20, kDeepest = 1024, kLargestPatch = 64;
  Require(config.attention_head_dim % 2 == 0, "attention_head_dim",
          "must be even, because positions rotate pairs of channels");
  Require(config.width() <= kWidest, "num_attention_heads",
          "times attention_head_dim must be at most 1048576");
  Require(config.num_layers <= kDeepest, "num_layers", "must be at most 1024");
  Require(std::ranges::max(config.patch_size) <= kLargestPatch, "patch_size",
          "must be at most 64 on each axis");
  Require(config.freq_dim % 2 == 0, "freq_dim", "must be even");
  Require(config.eps > 0, "eps", "must be above 0");
  if (config.added_kv_proj_dim == 0) return;
  Require(config.image_dim > 0, "added_kv_proj_dim", "projects an image, and so needs image_dim");
  Require(config.added_kv_proj_dim == config.width(), "added_kv_proj_dim",
          "must be " + std::to_string(config.width()) +
              ", num_attention_heads times attention_head_dim");
}

}  // namespace

TransformerConfig TransformerConfig::FromJson(const nlohmann::json& json) {
  ConfigReader reader(json);
  TransformerConfig config;
  if (reader.Has("dim")) {
    ReadVendorKeys(json, reader, config);
  } else {
    reader.Read("num_attention_heads", config.num_attention_heads);
    reader.Read("attention_head_dim", config.attention_head_dim);
    reader.Read("in_channels", config.in_channels);
    if (IsNull(json, "out_channels")) config.out_channels = config.in_channels;
    reader.Read("out_channels", config.out_channels);
  }
  std::vector<int64_t> patch(config.patch_size.begin(), config.patch_size.end());
  reader.Read("patch_size", patch);
  Require(patch.size() == 3, "patch_size", "needs three entries: frames, height and width");
  std::ranges::copy(patch, config.patch_size.begin());
  reader.Read("text_dim", config.text_dim);
  reader.Read("freq_dim", config.freq_dim);
  reader.Read("ffn_dim", config.ffn_dim);
  reader.Read("num_layers", config.num_layers);
  reader.Read("cross_attn_norm", config.cross_attn_norm);
  reader.ReadDerived("qk_norm", kQueryKeyNorm);
  reader.Read("eps", config.eps);
  reader.Read("image_dim", config.image_dim);
  reader.Read("added_kv_proj_dim", config.added_kv_proj_dim);
  reader.Read("rope_max_seq_len", config.rope_max_seq_len);
  nlohmann::json two_images;
  reader.Read("pos_embed_seq_len", two_images);
  Require(two_images.is_null(), "pos_embed_seq_len",
          "must be null; vtrain does not have the first-and-last-frame model (FLF2V)");
  reader.RefuseUnknownKeys();
  Check(config);
  return config;
}

nlohmann::json TransformerConfig::ToJson() const {
  return {
      {"patch_size", patch_size},
      {"num_attention_heads", num_attention_heads},
      {"attention_head_dim", attention_head_dim},
      {"in_channels", in_channels},
      {"out_channels", out_channels},
      {"text_dim", text_dim},
      {"freq_dim", freq_dim},
      {"ffn_dim", ffn_dim},
      {"num_layers", num_layers},
      {"cross_attn_norm", cross_attn_norm},
      {"qk_norm", kQueryKeyNorm},
      {"eps", eps},
      {"image_dim", OrNull(image_dim)},
      {"added_kv_proj_dim", OrNull(added_kv_proj_dim)},
      {"rope_max_seq_len", rope_max_seq_len},
      {"pos_embed_seq_len", nullptr},
  };
}

}  // namespace vtrain::models::wan
