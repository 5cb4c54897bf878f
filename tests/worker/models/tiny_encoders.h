#pragma once

#include <nlohmann/json.hpp>

namespace vtrain::models {

inline nlohmann::json TinyT5() {
  return {{"vocab_size", 20}, {"d_model", 12},   {"d_kv", 8},
          {"d_ff", 16},       {"num_layers", 2}, {"num_heads", 2}};
}

inline nlohmann::json TinyClip() {
  return {{"hidden_size", 16},        {"intermediate_size", 20}, {"num_hidden_layers", 2},
          {"num_attention_heads", 2}, {"image_size", 8},         {"patch_size", 4}};
}

inline nlohmann::json TinyClipText() {
  return {{"hidden_size", 16},        {"intermediate_size", 20}, {"num_hidden_layers", 2},
          {"num_attention_heads", 2}, {"vocab_size", 20},        {"max_position_embeddings", 10}};
}

}  // namespace vtrain::models
