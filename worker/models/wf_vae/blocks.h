// The blocks of WF-VAE, beside nn::ResidualBlock. Each takes [B, T, H, W, C].
#pragma once

#include "worker/nn/block.h"
#include "worker/nn/style.h"

namespace vtrain::models::wf_vae {

// One head, within each frame.
class AttentionBlock final : public nn::Block {
 public:
  AttentionBlock(int64_t channels, const nn::Style& style);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Norm& norm_;
  nn::Conv& query_;
  nn::Conv& key_;
  nn::Conv& value_;
  nn::Conv& out_;
};

// Halves height and width and, unless the style is per frame, takes 1 + 2k frames to 1 + k.
class Downsampler final : public nn::Block {
 public:
  Downsampler(int64_t channels, const nn::Style& style);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Conv& conv_;
};

// Doubles height and width and, unless the style is per frame, takes 1 + k frames to 1 + 2k.
class Upsampler final : public nn::Block {
 public:
  // Linear interpolation in time lets a frame see the next one.
  Upsampler(int64_t channels, const nn::Style& style, bool linear_in_time);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  bool per_frame_;
  bool linear_in_time_;
  nn::Conv& conv_;
};

}  // namespace vtrain::models::wf_vae
