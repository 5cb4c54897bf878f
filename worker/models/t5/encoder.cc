#include "worker/models/t5/encoder.h"

#include <utility>

namespace vtrain::models::t5 {
namespace {

constexpr char kEmbedding[] = "shared.weight";

}  // namespace

Encoder::Encoder(const nlohmann::json& config, bool umt5)
    : config_(EncoderConfig::FromJson(config, umt5)),
      embedding_(
          AddParameter(kEmbedding, {.shape = {vocabulary_size(), width()}, .deviation = 1})) {
  for (int64_t i = 0; i < config_.num_layers; ++i) {
    auto& block = Add<nn::Module>(nn::Indexed("encoder.block", i));
    layers_.push_back({&block.Add<AttentionLayer>("layer.0", config_, umt5 || i == 0),
                       &block.Add<FeedForwardLayer>("layer.1", config_)});
  }
  final_norm_ = &Add<RmsNorm>("encoder.final_layer_norm", config_);
}

at::Tensor Encoder::Encode(const at::Tensor& ids) const {
  TORCH_CHECK(ids.dim() == 2, "T5 takes token ids of shape [batch, length], not ", ids.sizes());
  const at::Tensor buckets = PositionBuckets(config_, ids.size(1), ids.device());
  at::Tensor x = at::embedding(embedding_.value, ids);
  at::Tensor position_bias;
  for (const auto& [attention, feed_forward] : layers_) {
    if (attention->has_position_table()) position_bias = attention->PositionBias(buckets);
    x = (*feed_forward)((*attention)(x, position_bias));
  }
  return (*final_norm_)(x);
}

std::map<std::string, at::Tensor> Encoder::Import(
    std::map<std::string, at::Tensor> published) const {
  std::erase_if(published, [](const auto& entry) {
    return entry.first.starts_with("decoder.") || entry.first.starts_with("lm_head.");
  });
  // A file has the tied embedding under either name, or both.
  if (auto own = published.extract("encoder.embed_tokens.weight")) {
    published[kEmbedding] = std::move(own.mapped());
  }
  return published;
}

}  // namespace vtrain::models::t5
