#include "worker/models/unet/dynamicrafter.h"

#include <algorithm>
#include <string>

namespace vtrain::models::unet {
namespace {

using Path = Place::Path;

// A stage's residual block and its two transformers are members of one list.
constexpr int64_t kMembers = 3;
constexpr int64_t kFirstAttentionHeads = 8;

}  // namespace

DynamiCrafterUnet::DynamiCrafterUnet(const DynamiCrafterConfig& config)
    : config_(config),
      time_(Add<ScalarEmbedding>("time_embed", ScalarEmbedding::kLdm, config.model_channels)),
      frame_stride_(
          Add<ScalarEmbedding>("fps_embedding", ScalarEmbedding::kLdm, config.model_channels)),
      conv_in_(
          AddSpatialConv(*this, "input_blocks.0.0", config.in_channels, config.model_channels)),
      first_attention_(Add<TransformerBlock>(
          "init_attn.0", config.model_channels,
          TransformerBlock::Options{.heads = kFirstAttentionHeads,
                                    .head_width = config.num_head_channels,
                                    .axis = TransformerBlock::Axis::kTime,
                                    .projection = TransformerBlock::Projection::kConv1d,
                                    .starts_as_identity = true})) {
  StartAtZero(frame_stride_.last());
  Layout layout{config.channel_mult, config.num_res_blocks,
                std::bind_front(&DynamiCrafterUnet::AddStage, this),
                std::bind_front(&DynamiCrafterUnet::AddScaling, this)};
  for (int64_t& width : layout.widths) width *= config.model_channels;
  down_ = DownPath(layout);
  up_ = UpPath(layout, down_);
  norm_out_ = &Add<GroupNorm>("out.0", config.model_channels, GroupNorm::Options{});
  conv_out_ = &AddSpatialConv(*this, "out.2", config.model_channels, config.out_channels);
  StartAtZero(*conv_out_);
}

bool DynamiCrafterUnet::Attends(const Place& place) const {
  if (place.path == Path::kMiddle) return place.index == 0;
  const int64_t halvings =
      place.path == Path::kDown ? place.level : std::ssize(config_.channel_mult) - 1 - place.level;
  return std::ranges::count(config_.attention_resolutions, int64_t{1} << halvings) > 0;
}

std::string DynamiCrafterUnet::NameOf(const Place& place, int64_t member) const {
  if (place.path == Path::kMiddle) {
    return nn::Indexed("middle_block", kMembers * place.index + member);
  }
  const int64_t number = place.level * (config_.num_res_blocks + 1) + place.index;
  return nn::Indexed(place.path == Path::kDown ? nn::Indexed("input_blocks", 1 + number)
                                               : nn::Indexed("output_blocks", number),
                     member);
}

Stage DynamiCrafterUnet::AddStage(const Place& place) {
  Stage stage{&Add<ResidualBlock>(
      NameOf(place, 0), place.in, place.out,
      ResidualBlock::Options{.names = ResidualBlock::kLdm,
                             .time_width = ScalarEmbedding::kWidening * config_.model_channels,
                             .dropout = config_.dropout,
                             .temporal = ResidualBlock::Temporal::kDynamiCrafter,
                             .starts_as_shortcut = true})};
  if (!Attends(place)) return stage;
  TransformerBlock::Options spatial{.heads = place.out / config_.num_head_channels,
                                    .head_width = config_.num_head_channels,
                                    .starts_as_identity = true};
  TransformerBlock::Options temporal = spatial;
  spatial.context_width = config_.context_dim;
  spatial.sees_image = true;
  temporal.axis = TransformerBlock::Axis::kTime;
  stage.spatial = &Add<TransformerBlock>(NameOf(place, 1), place.out, spatial);
  stage.temporal = &Add<TransformerBlock>(NameOf(place, 2), place.out, temporal);
  return stage;
}

const ScalingConv& DynamiCrafterUnet::AddScaling(const Place& place) {
  if (place.path == Path::kDown) return Add<ScalingConv>(NameOf(place, 0), "op", place.out, 2);
  return Add<ScalingConv>(NameOf(place, Attends(place) ? kMembers : 1), "conv", place.out, 1);
}

at::Tensor DynamiCrafterUnet::Predict(const Inputs& inputs) const {
  const at::Tensor& latent = inputs.latent;
  CheckLatent(latent, config_.in_channels);
  CheckPerClip("timesteps", inputs.timesteps, latent);
  CheckTokens("text", inputs.text, latent, config_.context_dim);
  CheckTokens("image", inputs.image, latent, config_.context_dim);
  const at::Tensor strides = inputs.frame_strides.defined()
                                 ? inputs.frame_strides
                                 : at::full_like(inputs.timesteps, config_.default_fs);
  CheckPerClip("frame strides", strides, latent);
  const at::ScalarType type = latent.scalar_type();
  const Conditions conditions{
      at::silu(time_(inputs.timesteps, type) + frame_stride_(strides, type)), inputs.text,
      inputs.image};
  const at::Tensor x = first_attention_(conv_in_(latent));
  return norm_out_->WithSiluInto(std::cref(*conv_out_), up_(down_(x, conditions), conditions));
}

}  // namespace vtrain::models::unet
