#pragma once

#include <cstdint>
#include <string>

#include <nlohmann/json.hpp>

namespace vtrain::models::t5 {

// The keys of transformers' T5Config and UMT5Config that shape the encoder, with their defaults.
struct EncoderConfig {
  // Errors are std::invalid_argument, starting with the key.
  static EncoderConfig FromJson(const nlohmann::json& json, bool umt5);
  nlohmann::json ToJson() const;

  bool umt5 = false;
  int64_t vocab_size = 32128;
  int64_t d_model = 512;
  int64_t d_kv = 64;
  int64_t d_ff = 2048;
  int64_t num_layers = 6;
  int64_t num_heads = 8;
  int64_t relative_attention_num_buckets = 32;
  int64_t relative_attention_max_distance = 128;
  double layer_norm_epsilon = 1e-6;
  std::string feed_forward_proj = "relu";
  // These follow from `feed_forward_proj`, unless they are given.
  std::string dense_act_fn;
  bool is_gated_act = false;
};

}  // namespace vtrain::models::t5
