#include "worker/models/lance/layer.h"

#include <ATen/ATen.h>
#include <ATen/core/grad_mode.h>

#include "worker/models/lance/names.h"

namespace vtrain::models::lance {
namespace {

// Among a layer's inputs.
enum Input : uint8_t {
  kUnderstanding,
  kGeneration,
  kCos,
  kSin,
  kPlaces,
  kRows,
  kSpans,
  kKeys,
  kValues
};

nn::Linear& AddProjection(nn::Module& layer, const Config& config, const std::string& name,
                          int64_t heads) {
  return layer.Add<nn::Linear>("self_attn." + name, config.hidden_size, heads * config.head_dim,
                               config.attention_bias ? nn::Bias::kLearned : nn::Bias::kNone);
}

}  // namespace

Expert::Expert(nn::Module& layer, const Config& config, const std::string& suffix)
    : head_dim_(config.head_dim),
      attention_norm_(layer.Add<qwen::RmsNorm>("input_layernorm" + suffix, config.hidden_size,
                                               config.rms_norm_eps)),
      query_(AddProjection(layer, config, "q_proj" + suffix, config.num_attention_heads)),
      key_(AddProjection(layer, config, "k_proj" + suffix, config.num_key_value_heads)),
      value_(AddProjection(layer, config, "v_proj" + suffix, config.num_key_value_heads)),
      out_(layer.Add<nn::Linear>("self_attn.o_proj" + suffix,
                                 config.num_attention_heads * head_dim_, config.hidden_size,
                                 nn::Bias::kNone)),
      mlp_norm_(layer.Add<qwen::RmsNorm>("post_attention_layernorm" + suffix, config.hidden_size,
                                         config.rms_norm_eps)),
      mlp_(layer.Add<qwen::GatedMlp>("mlp" + suffix, config.hidden_size, config.intermediate_size,
                                     nn::Bias::kNone)) {
  if (!config.qk_norm) return;
  query_norm_ =
      &layer.Add<qwen::RmsNorm>("self_attn.q_norm" + suffix, head_dim_, config.rms_norm_eps);
  key_norm_ =
      &layer.Add<qwen::RmsNorm>("self_attn.k_norm" + suffix, head_dim_, config.rms_norm_eps);
}

at::Tensor Expert::BeforeAttention(const at::Tensor& x) const {
  const at::Tensor normed = attention_norm_(x);
  const auto heads = [&](const nn::Linear& projection, const qwen::RmsNorm* norm) {
    const at::Tensor flat = projection(normed);
    const at::Tensor split = flat.unflatten(1, {flat.size(1) / head_dim_, head_dim_});
    return norm == nullptr ? split : (*norm)(split);
  };
  return at::cat({heads(query_, query_norm_), heads(key_, key_norm_), heads(value_, nullptr)}, 1);
}

at::Tensor Expert::AfterAttention(const at::Tensor& x, const at::Tensor& attended) const {
  const at::Tensor sum = x + out_(attended);
  return sum + mlp_(mlp_norm_(sum));
}

at::Tensor SpanTable(std::span<const kernels::Span> spans) {
  std::vector<int64_t> cells;
  for (const kernels::Span& span : spans) {
    cells.insert(cells.end(),
                 {span.length, static_cast<int64_t>(span.mode), span.starts_sample ? 1 : 0});
  }
  return at::tensor(cells, at::device(at::kCPU).dtype(at::kLong)).view({std::ssize(spans), 3});
}

std::vector<kernels::Span> SpansOf(const at::Tensor& table) {
  const auto cells = table.accessor<int64_t, 2>();
  std::vector<kernels::Span> spans;
  spans.reserve(cells.size(0));
  for (int64_t i = 0; i < cells.size(0); ++i) {
    spans.push_back({cells[i][0], static_cast<kernels::Span::Mode>(cells[i][1]), cells[i][2] != 0});
  }
  return spans;
}

Layer::Layer(const Config& config, bool detach_understanding)
    : heads_(config.num_attention_heads),
      key_heads_(config.num_key_value_heads),
      detach_understanding_(detach_understanding),
      understanding_(*this, config, ""),
      generation_(*this, config, kGenerationSuffix) {}

States Layer::Next(const States& states, const Arrangement& arrangement) const {
  nn::Tensors inputs{states.understanding,     states.generation,
                     arrangement.rotation.cos, arrangement.rotation.signed_sin,
                     arrangement.places,       arrangement.rows,
                     arrangement.spans};
  if (states.keys.defined()) inputs.insert(inputs.end(), {states.keys, states.values});
  nn::Tensors outputs = Run(inputs);
  outputs.resize(4);
  return {outputs[0], outputs[1], outputs[2], outputs[3]};
}

nn::Tensors Layer::Forward(const nn::Tensors& inputs) const {
  const at::Tensor &understanding = inputs[kUnderstanding], &generation = inputs[kGeneration];
  const auto unless_detached = [&](const auto& compute) {
    const at::AutoGradMode mode(at::GradMode::is_enabled() && !detach_understanding_);
    return compute();
  };
  const std::vector<at::Tensor> heads =
      at::cat({unless_detached([&] { return understanding_.BeforeAttention(understanding); }),
               generation_.BeforeAttention(generation)})
          .index_select(0, inputs[kRows])
          .split_with_sizes({heads_, key_heads_, key_heads_}, 1);
  const qwen::Rotation rotate{inputs[kCos], inputs[kSin]};
  at::Tensor keys = rotate(heads[1]), values = heads[2];
  const bool remembers = inputs.size() > kKeys;
  if (remembers) {
    keys = at::cat({inputs[kKeys], keys});
    values = at::cat({inputs[kValues], values});
  }
  const std::vector<at::Tensor> attended =
      kernels::SpanAttention(rotate(heads[0]), keys, values, SpansOf(inputs[kSpans]))
          .flatten(1)
          .index_select(0, inputs[kPlaces])
          .split_with_sizes({understanding.size(0), generation.size(0)});
  nn::Tensors outputs{
      unless_detached([&] { return understanding_.AfterAttention(understanding, attended[0]); }),
      generation_.AfterAttention(generation, attended[1])};
  if (remembers) outputs.insert(outputs.end(), {keys, values});
  return outputs;
}

}  // namespace vtrain::models::lance
