// What the names of Lance's tensors tell, and how Qwen's become them.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <ATen/ATen.h>

#include "worker/models/lance/config.h"

namespace vtrain::models::lance {

inline constexpr const char* kGenerationSuffix = "_moe_gen";

// Both experts, the embeddings and the head.
bool IsOfLanguageModel(std::string_view name);
// The tokens' embeddings and the head.
bool IsOfEmbeddings(std::string_view name);
// The language model without the generation expert, so with the embeddings and the head.
bool IsOfUnderstanding(std::string_view name);

struct Imported {
  std::map<std::string, at::Tensor> tensors;
  // Shell patterns of the layers that Lance adds to what the file holds.
  std::vector<std::string> fresh;
};

// Takes the tensors of Lance, Qwen2, Qwen3 or Qwen2.5-VL. A Qwen's serve both experts. The vision
// tower and the table of positions are left out. A vocabulary that is too small is extended.
Imported Import(const Config& config, const std::map<std::string, at::Tensor>& published);

}  // namespace vtrain::models::lance
