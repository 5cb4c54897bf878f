#include "worker/models/clip/text.h"

#include <utility>
#include <vector>

#include "worker/models/clip/tower.h"
#include "worker/models/foreign_keys.h"

namespace vtrain::models::clip {
namespace {

constexpr char kModelType[] = "clip_text_model";

}  // namespace

TextConfig TextConfig::FromJson(const nlohmann::json& json) {
  TextConfig config;
  std::vector<std::string> own;
  const nlohmann::json defaults = config.ToJson();
  for (const auto& item : defaults.items()) own.push_back(item.key());

  ConfigReader reader(WithoutForeignKeys(TowerPart(json, "text_config", kModelType), own));
  reader.ReadDerived("model_type", kModelType);
  reader.Read("num_hidden_layers", config.num_hidden_layers);
  reader.Read("vocab_size", config.vocab_size);
  reader.Read("max_position_embeddings", config.max_position_embeddings);
  ReadLayerLast(reader, config.layer);
  return config;
}

nlohmann::json TextConfig::ToJson() const {
  return WithLayer({{"model_type", kModelType},
                    {"num_hidden_layers", num_hidden_layers},
                    {"vocab_size", vocab_size},
                    {"max_position_embeddings", max_position_embeddings}},
                   layer);
}

Text::Text(const nlohmann::json& config)
    : config_(TextConfig::FromJson(config)),
      token_embedding_(
          AddParameter("embeddings.token_embedding.weight",
                       {.shape = {vocabulary_size(), width()}, .deviation = kEmbeddingDeviation})),
      position_embedding_(
          AddParameter("embeddings.position_embedding.weight",
                       {.shape = {max_tokens(), width()}, .deviation = kEmbeddingDeviation})),
      layers_(Add<Layers>("encoder", config_.layer, config_.num_hidden_layers)),
      final_norm_(Add<LayerNorm>("final_layer_norm", config_.layer)) {}

at::Tensor Text::Encode(const at::Tensor& ids, int64_t skipped_layers) const {
  TORCH_CHECK(ids.dim() == 2 && ids.size(1) <= max_tokens(),
              "max_position_embeddings: the text encoder takes rows of at most ", max_tokens(),
              " tokens, not ids of shape ", ids.sizes());
  const at::Tensor x = at::embedding(token_embedding_.value, ids) +
                       position_embedding_.value.narrow(0, 0, ids.size(1));
  return final_norm_(layers_(x, skipped_layers));
}

std::map<std::string, at::Tensor> Text::Import(std::map<std::string, at::Tensor> published) const {
  return TowerTensors(std::move(published), "text_model.",
                      {"embeddings.position_ids", "text_projection.", "vision_model.",
                       "visual_projection.", "logit_scale"});
}

}  // namespace vtrain::models::clip
