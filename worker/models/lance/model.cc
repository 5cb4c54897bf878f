#include "worker/models/lance/model.h"

#include <string>
#include <utility>

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "worker/kernels/cross_entropy.h"
#include "worker/models/lance/layer.h"
#include "worker/models/lance/names.h"
#include "worker/models/lance/positions.h"

namespace vtrain::models::lance {
namespace {

constexpr const char* kFinalNorm = "language_model.model.norm";

// Every layer runs on every pack, so that all ranks have one graph.
at::Tensor OrEmpty(const at::Tensor& tensor, at::IntArrayRef shape,
                   const at::TensorOptions& options) {
  return tensor.defined() ? tensor.to(options.dtype()) : at::empty(shape, options);
}

Arrangement Arrange(const Config& config, const Pack& pack, at::ScalarType type) {
  const auto places_of = [&](const at::Tensor& at) {
    return OrEmpty(at, {0}, pack.positions.options());
  };
  const at::Tensor places =
      at::cat({places_of(pack.text_at), places_of(pack.vision_at), places_of(pack.latent_at)});
  return {.rotation = qwen::Rotation::By(RotaryAngles(config, pack.positions), type),
          .places = places,
          .rows = at::empty_like(places).scatter_(0, places,
                                                  at::arange(places.size(0), places.options())),
          .spans = SpanTable(pack.spans)};
}

}  // namespace

Model::Model(Config config, bool detach_understanding)
    : config_(std::move(config)),
      detach_understanding_(detach_understanding),
      embeddings_(AddParameter("language_model.model.embed_tokens.weight",
                               {.shape = {config_.vocab_size, config_.hidden_size}})),
      head_(AddParameter("language_model.lm_head.weight", {.shape = embeddings_.shape})),
      time_in_(Add<nn::Linear>("time_embedder.mlp.0", kTimeFeatures, config_.hidden_size)),
      time_out_(Add<nn::Linear>("time_embedder.mlp.2", config_.hidden_size, config_.hidden_size)),
      from_latent_(Add<nn::Linear>("vae2llm", config_.patch_features(), config_.hidden_size)),
      understanding_norm_(
          Add<qwen::RmsNorm>(kFinalNorm, config_.hidden_size, config_.rms_norm_eps)),
      generation_norm_(Add<qwen::RmsNorm>(std::string(kFinalNorm) + kGenerationSuffix,
                                          config_.hidden_size, config_.rms_norm_eps)),
      to_latent_(Add<nn::Linear>("llm2vae", config_.hidden_size, config_.patch_features())) {
  if (config_.connector) {
    connector_in_ = &Add<nn::Linear>("connector.fc1", config_.vision_width, config_.hidden_size);
    connector_out_ = &Add<nn::Linear>("connector.fc2", config_.hidden_size, config_.hidden_size);
  }
  for (int64_t i = 0; i < config_.num_hidden_layers; ++i) {
    layers_.push_back(
        &Add<Layer>(nn::Indexed("language_model.model.layers", i), config_, detach_understanding));
  }
  SetInitialValues();
}

// The language model starts as transformers' do, and the velocity at zero.
void Model::SetInitialValues() {
  for (const auto& [name, parameter, block] : Parameters()) {
    if (IsOfLanguageModel(name) || name.starts_with("llm2vae.")) parameter->spread = 0;
    if (IsOfLanguageModel(name) && parameter->shape.size() == 2)
      parameter->deviation = config_.initializer_range;
  }
}

at::Tensor Model::EmbedUnderstanding(const Pack& pack) const {
  const at::AutoGradMode mode(at::GradMode::is_enabled() && !detach_understanding_);
  at::Tensor vision = OrEmpty(pack.vision, {0, config_.vision_width}, embeddings_.value.options());
  if (connector_in_ != nullptr)
    vision = (*connector_out_)(at::gelu((*connector_in_)(vision), "tanh"));
  return at::cat(
      {at::embedding(embeddings_.value, OrEmpty(pack.token_ids, {0}, pack.positions.options())),
       vision});
}

at::Tensor Model::EmbedLatents(const Pack& pack) const {
  const at::TensorOptions options = embeddings_.value.options();
  const at::Tensor times = TimeFeatures(OrEmpty(pack.times, {0}, options.dtype(at::kFloat)));
  const at::Tensor cells =
      CellEmbedding(OrEmpty(pack.cells, {0, 3}, pack.positions.options()), config_.hidden_size);
  return from_latent_(OrEmpty(pack.latents, {0, config_.patch_features()}, options)) +
         time_out_(at::silu(time_in_(times.to(options)))) + cells.to(options);
}

at::Tensor Model::Hidden(const Pack& pack, Memory* memory) const {
  const Arrangement arrangement = Arrange(config_, pack, embeddings_.value.scalar_type());
  States states{EmbedUnderstanding(pack), EmbedLatents(pack)};
  if (memory != nullptr && memory->keys.empty()) {
    memory->keys.assign(
        layers_.size(),
        at::empty({0, config_.num_key_value_heads, config_.head_dim}, states.generation.options()));
    memory->values = memory->keys;
  }
  const bool ends_in_noise =
      !pack.spans.empty() && pack.spans.back().mode == kernels::Span::Mode::kNoise;
  const int64_t forgotten = ends_in_noise ? pack.spans.back().length : 0;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (memory != nullptr) {
      states.keys = memory->keys[i];
      states.values = memory->values[i];
    }
    states = layers_[i]->Next(states, arrangement);
    if (memory == nullptr) continue;
    memory->keys[i] = states.keys.narrow(0, 0, states.keys.size(0) - forgotten).clone();
    memory->values[i] = states.values.narrow(0, 0, states.values.size(0) - forgotten).clone();
  }
  const at::Tensor understanding = understanding_norm_(states.understanding);
  return at::cat({detach_understanding_ ? understanding.detach() : understanding,
                  generation_norm_(states.generation)})
      .index_select(0, arrangement.rows);
}

at::Tensor Model::Velocity(const at::Tensor& rows) const { return to_latent_(rows).to(at::kFloat); }

at::Tensor Model::TokenLosses(const at::Tensor& rows, const at::Tensor& labels,
                              int64_t vocabulary) const {
  return kernels::HeadCrossEntropy(rows, head_.value.slice(0, 0, vocabulary), labels);
}

at::Tensor Model::Logits(const at::Tensor& rows) const {
  return at::linear(rows, head_.value).to(at::kFloat);
}

}  // namespace vtrain::models::lance
