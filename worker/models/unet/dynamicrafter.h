// DynamiCrafter's video UNet, as ShowHowTo configures it, under LDM's tensor names.
#pragma once

#include "worker/models/unet/dynamicrafter_config.h"
#include "worker/models/unet/paths.h"

namespace vtrain::models::unet {

class DynamiCrafterUnet final : public nn::Module {
 public:
  explicit DynamiCrafterUnet(const DynamiCrafterConfig& config);

  // In the parameters' type, but for the two that are fp32. The published model takes the text and
  // the image as one context, and splits it at token 77.
  struct Inputs {
    at::Tensor latent;         // [B, T, H, W, in_channels]: the noisy one, then its condition.
    at::Tensor timesteps;      // fp32 [B]
    at::Tensor text;           // [B, 1 or T, tokens, context_dim]
    at::Tensor image;          // [B, 1 or T, tokens, context_dim], from the Resampler.
    at::Tensor frame_strides;  // fp32 [B], or undefined for default_fs.
  };
  // -> [B, T, H, W, out_channels]
  at::Tensor Predict(const Inputs& inputs) const;

 private:
  Stage AddStage(const Place& place);
  const ScalingConv& AddScaling(const Place& place);
  bool Attends(const Place& place) const;
  std::string NameOf(const Place& place, int64_t member) const;

  DynamiCrafterConfig config_;
  ScalarEmbedding &time_, &frame_stride_;
  nn::Conv& conv_in_;
  TransformerBlock& first_attention_;
  DownPath down_;
  UpPath up_;
  GroupNorm* norm_out_;
  nn::Conv* conv_out_;
};

}  // namespace vtrain::models::unet
