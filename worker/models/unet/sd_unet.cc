#include "worker/models/unet/sd_unet.h"

#include <string>
#include <utility>

namespace vtrain::models::unet {
namespace {

std::string LevelName(const Place& place) {
  if (place.path == Place::Path::kMiddle) return "mid_block";
  return nn::Indexed(place.path == Place::Path::kDown ? "down_blocks" : "up_blocks", place.level);
}

}  // namespace

SdTrunk::SdTrunk(const TrunkConfig& config)
    : trunk_(config),
      time_(Add<ScalarEmbedding>("time_embedding", ScalarEmbedding::kDiffusers,
                                 config.block_out_channels.front())),
      conv_in_(
          AddSpatialConv(*this, "conv_in", config.in_channels, config.block_out_channels.front())),
      down_(LayoutOf(config.down_attends)) {}

Layout SdTrunk::LayoutOf(const std::vector<bool>& attends) {
  const auto add_stage = [this, attends](const Place& place) {
    const ResidualBlock::Options residual{
        .names = ResidualBlock::kDiffusers,
        .time_width = ScalarEmbedding::kWidening * trunk_.block_out_channels.front(),
        .norm = norm(),
        .temporal =
            trunk_.temporal ? ResidualBlock::Temporal::kDisco : ResidualBlock::Temporal::kNone};
    Stage stage{&Add<ResidualBlock>(nn::Indexed(LevelName(place) + ".resnets", place.index),
                                    place.in, place.out, residual)};
    if (place.path == Place::Path::kMiddle ? place.index == 0 : attends[place.level]) {
      stage.spatial = &Add<TransformerBlock>(
          nn::Indexed(LevelName(place) + ".attentions", place.index), place.out,
          TransformerBlock::Options{.heads = trunk_.heads,
                                    .head_width = place.out / trunk_.heads,
                                    .groups = trunk_.norm_num_groups,
                                    .projection = TransformerBlock::Projection::kConv2d,
                                    .context_width = trunk_.cross_attention_dim,
                                    .disco_attention = trunk_.temporal});
    }
    return stage;
  };
  const auto add_scaling = [this](const Place& place) -> const ScalingConv& {
    const bool halves = place.path == Place::Path::kDown;
    return Add<ScalingConv>(LevelName(place) + (halves ? ".downsamplers.0" : ".upsamplers.0"),
                            "conv", place.out, halves ? 2 : 1);
  };
  return {trunk_.block_out_channels, trunk_.layers_per_block, add_stage, add_scaling};
}

GroupNorm::Options SdTrunk::norm() const {
  return {trunk_.norm_num_groups, trunk_.norm_eps, trunk_.temporal ? Span::kClip : Span::kFrame};
}

Conditions SdTrunk::ConditionsOf(const SdInputs& inputs) const {
  CheckLatent(inputs.latent, trunk_.in_channels);
  CheckPerClip("timesteps", inputs.timesteps, inputs.latent);
  CheckTokens("context", inputs.context, inputs.latent, trunk_.cross_attention_dim);
  return {.time = at::silu(time_(inputs.timesteps, inputs.latent.scalar_type())),
          .context = inputs.context};
}

SdUnet::SdUnet(const SdUnetConfig& config)
    : SdTrunk(config.trunk),
      up_(LayoutOf(config.up_attends), down()),
      norm_out_(Add<GroupNorm>("conv_norm_out", down().widths().front(), norm())),
      conv_out_(AddSpatialConv(*this, "conv_out", down().widths().front(), config.out_channels)) {}

at::Tensor SdUnet::Predict(const SdInputs& inputs, const nn::Tensors& residuals) const {
  const Conditions conditions = ConditionsOf(inputs);
  TORCH_CHECK(residuals.empty() || residuals.size() == down().widths().size(), "this UNet takes ",
              down().widths().size(), " ControlNet residuals, not ", residuals.size());
  nn::Tensors features = down()(conv_in()(inputs.latent), conditions);
  for (size_t i = 0; i < residuals.size(); ++i) {
    TORCH_CHECK(residuals[i].sizes() == features[i].sizes(), "ControlNet residual ", i, " is ",
                residuals[i].sizes(), ", not ", features[i].sizes());
    features[i] = features[i] + residuals[i];
  }
  return norm_out_.WithSiluInto(std::cref(conv_out_), up_(std::move(features), conditions));
}

}  // namespace vtrain::models::unet
