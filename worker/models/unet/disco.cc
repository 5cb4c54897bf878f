#include "worker/models/unet/disco.h"

#include <bit>
#include <utility>

namespace vtrain::models::unet {
namespace {

// What stands before the last dot.
std::string Parent(const std::string& name) { return name.substr(0, name.rfind('.')); }

ControlNetConfig ControlNetOf(const Disco::Options& options, bool takes_latent) {
  ControlNetConfig config{.trunk = options.unet.trunk, .use_sd_vae = takes_latent};
  // Each width after the first halves the picture.
  std::vector<int64_t>& widths = config.conditioning_embedding_out_channels;
  const int64_t widest = widths.back();
  widths.resize(std::bit_width(static_cast<uint64_t>(options.compression)), widest);
  return config;
}

}  // namespace

Disco::Disco(const Options& options) {
  if (options.token_width > 0) {
    projection_ = &Add<nn::Linear>(Parent(kProjection), options.token_width,
                                   options.unet.trunk.cross_attention_dim, nn::Bias::kNone);
  }
  if (options.pose) pose_ = &Add<ControlNet>(Parent(kPose), ControlNetOf(options, false));
  background_ = &Add<ControlNet>(Parent(options.pose ? kBackground : kOnlyControlNet),
                                 ControlNetOf(options, !options.pixel_background));
  unet_ = &Add<SdUnet>(Parent(kUnet), options.unet);
}

at::Tensor Disco::Predict(const at::Tensor& latent, const at::Tensor& timesteps,
                          const Conditions& conditions) const {
  const at::Tensor context =
      projection_ == nullptr ? conditions.reference : (*projection_)(conditions.reference);
  const SdInputs inputs{latent, timesteps, context.unsqueeze(1)};
  nn::Tensors residuals;
  if (has_pose()) residuals = pose_->Residuals(inputs, conditions.pose, conditions.pose_scale);
  residuals =
      background_->Residuals(inputs, conditions.background, conditions.background_scale, residuals);
  return unet_->Predict(inputs, residuals);
}

std::map<std::string, at::Tensor> Disco::InitialWeights(std::map<std::string, at::Tensor> unet,
                                                        RandomKey key) {
  for (const nn::NamedParameter& named : unet_->Parameters()) {
    if (!unet.contains(named.name)) unet[named.name] = nn::InitialValue(named, key);
  }
  std::map<std::string, at::Tensor> weights;
  const auto add = [&](const char* prefix, const std::map<std::string, at::Tensor>& tensors) {
    for (const auto& [name, tensor] : tensors) weights[prefix + name] = tensor;
  };
  if (has_pose()) add(kPose, pose_->InitialWeights(unet, key.With("pose")));
  add(has_pose() ? kBackground : kOnlyControlNet,
      background_->InitialWeights(unet, key.With("background")));
  add(kUnet, unet);
  return weights;
}

}  // namespace vtrain::models::unet
