// The blocks of the Wan VAE. Each takes a whole clip, [B, T, H, W, C], and gives what diffusers
// gets by streaming a few frames at a time through caches.
#pragma once

#include "worker/nn/block.h"
#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::models::wan {

// One head, within each frame.
class AttentionBlock final : public nn::Block {
 public:
  explicit AttentionBlock(int64_t channels);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::RmsNorm& norm_;
  nn::Conv& to_qkv_;
  nn::Conv& proj_;
};

// Halves height and width and, if temporal, takes 1 + 2k frames to 1 + k.
class Downsampler final : public nn::Block {
 public:
  Downsampler(int64_t channels, bool temporal);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Conv& space_conv_;
  nn::Conv* time_conv_;
};

// Doubles height and width and, if temporal, takes 1 + k frames to 1 + 2k.
class Upsampler final : public nn::Block {
 public:
  Upsampler(int64_t in, int64_t out, bool temporal);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  nn::Conv* time_conv_;
  nn::Conv& space_conv_;
};

}  // namespace vtrain::models::wan
