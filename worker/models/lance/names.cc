#include "worker/models/lance/names.h"

#include <algorithm>
#include <array>

#include <ATen/ATen.h>

namespace vtrain::models::lance {
namespace {

using Tensors = std::map<std::string, at::Tensor>;

constexpr const char* kEmbeddings = "language_model.model.embed_tokens.weight";
constexpr const char* kHead = "language_model.lm_head.weight";

bool IsLeftOut(std::string_view name) {
  constexpr std::array kPrefixes{"vit_model.", "visual.", "model.visual.", "latent_pos_embed."};
  return name.ends_with("rotary_emb.inv_freq") ||
         std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

// The suffix goes on the layer itself, but for the MLP's, which are renamed as a whole.
std::string GenerationName(std::string name) {
  const size_t mlp = name.find(".mlp.");
  return name.insert(mlp == std::string::npos ? name.rfind('.') : mlp + 4, kGenerationSuffix);
}

Imported FromQwen(const Config& config, const Tensors& published) {
  Imported imported{.fresh = {"vae2llm.*", "llm2vae.*", "time_embedder.*"}};
  if (config.connector) imported.fresh.emplace_back("connector.*");
  bool has_qk_norm = false;
  for (const auto& [name, tensor] : published) {
    std::string_view rest = name;
    for (const std::string_view prefix : {"model.", "language_model."}) {
      if (rest.starts_with(prefix)) rest.remove_prefix(prefix.size());
    }
    const std::string own =
        (rest.starts_with("lm_head.") ? "language_model." : "language_model.model.") +
        std::string(rest);
    imported.tensors[own] = tensor;
    if (!IsOfEmbeddings(own)) imported.tensors[GenerationName(own)] = tensor;
    has_qk_norm |= name.ends_with(".q_norm.weight");
  }
  if (config.qk_norm && !has_qk_norm)
    imported.fresh.insert(imported.fresh.end(), {"*.q_norm*", "*.k_norm*"});
  return imported;
}

// A new token starts as the mean of the others, which disturbs the model least.
at::Tensor WithRows(const at::Tensor& table, int64_t rows) {
  if (table.dim() != 2 || table.size(0) >= rows) return table;
  const at::Tensor mean = table.mean(0, /*keepdim=*/true, at::kFloat).to(table.scalar_type());
  return at::cat({table, mean.expand({rows - table.size(0), -1})});
}

}  // namespace

bool IsOfLanguageModel(std::string_view name) { return name.starts_with("language_model."); }

bool IsOfEmbeddings(std::string_view name) { return name == kEmbeddings || name == kHead; }

bool IsOfUnderstanding(std::string_view name) {
  return IsOfLanguageModel(name) && name.find(kGenerationSuffix) == std::string_view::npos;
}

Imported Import(const Config& config, const Tensors& published) {
  Tensors kept = published;
  std::erase_if(kept, [](const auto& named) { return IsLeftOut(named.first); });
  Imported imported = kept.contains(kEmbeddings) ? Imported{kept} : FromQwen(config, kept);
  Tensors& tensors = imported.tensors;
  if (config.tie_word_embeddings && tensors.contains(kEmbeddings))
    tensors.try_emplace(kHead, tensors[kEmbeddings]);
  for (auto& [name, tensor] : tensors) {
    if (IsOfEmbeddings(name)) tensor = WithRows(tensor, config.vocab_size);
  }
  return imported;
}

}  // namespace vtrain::models::lance
