// The blocks of the HunyuanVideo VAE, beside nn::ResidualBlock. Each takes [B, T, H, W, C].
#pragma once

#include "worker/nn/block.h"
#include "worker/nn/style.h"

namespace vtrain::models::hunyuan {

// One head. A position sees all of its own frame and of earlier ones.
class AttentionBlock final : public nn::Block {
 public:
  AttentionBlock(int64_t channels, const nn::Style& style);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Norm& norm_;
  nn::Linear& query_;
  nn::Linear& key_;
  nn::Linear& value_;
  nn::Linear& out_;
};

// Halves height and width if `space`, and takes 1 + 2k frames to 1 + k if `time`.
class Downsampler final : public nn::Block {
 public:
  Downsampler(int64_t channels, const nn::Style& style, bool time, bool space);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Conv& conv_;
};

// Doubles height and width if `space`, and takes 1 + k frames to 1 + 2k if `time`.
class Upsampler final : public nn::Block {
 public:
  Upsampler(int64_t channels, const nn::Style& style, bool time, bool space);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  bool time_;
  bool space_;
  nn::Conv& conv_;
};

}  // namespace vtrain::models::hunyuan
