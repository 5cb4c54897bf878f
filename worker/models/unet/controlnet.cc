#include "worker/models/unet/controlnet.h"

#include <string_view>

#include "worker/models/config_reader.h"

namespace vtrain::models::unet {
namespace {

constexpr std::string_view kEmbedder = "controlnet_cond_embedding.";

}  // namespace

ControlNet::ControlNet(const ControlNetConfig& config) : SdTrunk(config.trunk), config_(config) {
  const auto embed = [&](const std::string& name, int64_t in, int64_t out,
                         int64_t stride = 1) -> nn::Conv& {
    nn::Conv& conv = AddSpatialConv(*this, std::string(kEmbedder) + name, in, out, 3, stride);
    embedder_.push_back(&conv);
    return conv;
  };
  const std::vector<int64_t>& widths = down().widths();
  if (config.use_sd_vae) {
    embed("conv_in", config.trunk.in_channels, widths.front());
  } else {
    const std::vector<int64_t>& steps = config.conditioning_embedding_out_channels;
    embed("conv_in", config.conditioning_channels, steps.front());
    for (size_t i = 0; i + 1 < steps.size(); ++i) {
      embed(nn::Indexed("blocks", 2 * i), steps[i], steps[i]);
      embed(nn::Indexed("blocks", 2 * i + 1), steps[i], steps[i + 1], 2);
    }
    StartAtZero(embed("conv_out", steps.back(), widths.front()));
  }
  for (size_t i = 0; i < widths.size(); ++i) {
    const std::string name =
        i + 1 < widths.size() ? nn::Indexed("controlnet_down_blocks", i) : "controlnet_mid_block";
    nn::Conv& conv = AddSpatialConv(*this, name, widths[i], widths[i], 1);
    StartAtZero(conv);
    outputs_.push_back(&conv);
  }
}

at::Tensor ControlNet::Embed(const at::Tensor& hint, const at::Tensor& latent) const {
  const bool is_latent = config_.use_sd_vae;
  const int64_t channels = is_latent ? config_.trunk.in_channels : config_.conditioning_channels;
  const int64_t factor =
      is_latent ? 1 : int64_t{1} << (config_.conditioning_embedding_out_channels.size() - 1);
  const int64_t height = factor * latent.size(2), width = factor * latent.size(3);
  TORCH_CHECK(hint.dim() == 5 && hint.size(0) == latent.size(0) &&
                  (hint.size(1) == 1 || hint.size(1) == latent.size(1)) && hint.size(2) == height &&
                  hint.size(3) == width && hint.size(4) == channels,
              "the hint ", hint.sizes(), " is not [", latent.size(0), ", 1 or ", latent.size(1),
              ", ", height, ", ", width, ", ", channels, "]");
  at::Tensor x = (*embedder_.front())(hint);
  for (size_t i = 1; i < embedder_.size(); ++i) x = (*embedder_[i])(at::silu(x));
  return x;
}

nn::Tensors ControlNet::Residuals(const SdInputs& inputs, const at::Tensor& hint, double scale,
                                  const nn::Tensors& others) const {
  const Conditions conditions = ConditionsOf(inputs);
  TORCH_CHECK(others.empty() || others.size() == outputs_.size(), "this ControlNet gives ",
              outputs_.size(), " residuals, and the other ", others.size());
  const at::Tensor embedded = Embed(hint, inputs.latent);
  nn::Tensors residuals = down()(conv_in()(inputs.latent) + embedded, conditions);
  for (size_t i = 0; i < residuals.size(); ++i) {
    const at::Tensor own = (*outputs_[i])(residuals[i]);
    if (others.empty()) {
      residuals[i] = scale == 1 ? own : own * scale;
    } else {
      residuals[i] = at::add(others[i], own, scale);
    }
  }
  return residuals;
}

std::map<std::string, at::Tensor> ControlNet::InitialWeights(
    const std::map<std::string, at::Tensor>& unet, RandomKey key) {
  std::map<std::string, at::Tensor> weights;
  for (const nn::NamedParameter& named : Parameters()) {
    const bool embeds_latent = config_.use_sd_vae && named.name.starts_with(kEmbedder);
    const std::string source = named.name.substr(embeds_latent ? kEmbedder.size() : 0);
    const auto found = unet.find(source);
    const bool temporal = source.find(".tem_") != std::string::npos;
    if (source.starts_with("controlnet_") || (temporal && found == unet.end())) {
      weights[named.name] = nn::InitialValue(named, key);
      continue;
    }
    Require(found != unet.end(), source, "the ControlNet copies this, but the UNet lacks it");
    const at::IntArrayRef shape = named.parameter->shape;
    Require(
        found->second.sizes() == shape, source,
        c10::str("is ", found->second.sizes(), " in the UNet, but ", shape, " in the ControlNet"));
    weights[named.name] = found->second.clone();
  }
  return weights;
}

}  // namespace vtrain::models::unet
