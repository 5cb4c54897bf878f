// Stable Diffusion 1.x's denoiser: diffusers' UNet2DConditionModel, or DisCo's temporal one.
#pragma once

#include <vector>

#include "worker/models/unet/paths.h"
#include "worker/models/unet/sd_config.h"

namespace vtrain::models::unet {

// All in the parameters' type, but for the timesteps.
struct SdInputs {
  at::Tensor latent;     // [B, T, H, W, in_channels]
  at::Tensor timesteps;  // fp32 [B]
  at::Tensor context;    // [B, 1 or T, tokens, cross_attention_dim]
};

// What a UNet and its ControlNets have alike: the time's embedding, the first convolution, the way
// down and the middle.
class SdTrunk : public nn::Module {
 protected:
  explicit SdTrunk(const TrunkConfig& config);

  // Adds diffusers' blocks to this module. `attends` is for each level of the path being built.
  Layout LayoutOf(const std::vector<bool>& attends);
  GroupNorm::Options norm() const;

  // Checks the inputs too.
  Conditions ConditionsOf(const SdInputs& inputs) const;
  const nn::Conv& conv_in() const { return conv_in_; }
  const DownPath& down() const { return down_; }

 private:
  TrunkConfig trunk_;
  ScalarEmbedding& time_;
  nn::Conv& conv_in_;
  DownPath down_;
};

class SdUnet final : public SdTrunk {
 public:
  explicit SdUnet(const SdUnetConfig& config);

  // -> [B, T, H, W, out_channels]. `residuals` are none, or what ControlNet::Residuals gives.
  // Without temporal layers, each frame is an image of its own.
  at::Tensor Predict(const SdInputs& inputs, const nn::Tensors& residuals = {}) const;

 private:
  UpPath up_;
  GroupNorm& norm_out_;
  nn::Conv& conv_out_;
};

}  // namespace vtrain::models::unet
