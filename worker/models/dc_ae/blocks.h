// The blocks of Video DC-AE. Each takes [B, T, H, W, C].
#pragma once

#include "worker/models/dc_ae/layers.h"
#include "worker/nn/block.h"

namespace vtrain::models::dc_ae {

class ConvolutionalBlock final : public nn::Block {
 public:
  explicit ConvolutionalBlock(int64_t channels);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  Conv& conv1_;
  Conv& conv2_;
  RmsNorm& norm_;
};

// EfficientViT's block: linear attention over the whole clip, then a gated convolution.
class AttentiveBlock final : public nn::Block {
 public:
  explicit AttentiveBlock(int64_t channels);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  Conv& qkv_;
  DepthwiseConv& neighbours_;
  GroupedLinear& neighbours_mix_;
  Conv& attention_out_;
  RmsNorm& attention_norm_;
  Conv& expand_;
  DepthwiseConv& depthwise_;
  Conv& contract_;
  RmsNorm& gated_norm_;
};

// Halves height and width and, if temporal, the frames of anything but an image.
class Downsampler final : public nn::Block {
 public:
  Downsampler(int64_t in, int64_t out, bool temporal);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  bool temporal_;
  Conv& conv_;
};

// Doubles what Downsampler halves.
class Upsampler final : public nn::Block {
 public:
  Upsampler(int64_t in, int64_t out, bool temporal);

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  bool temporal_;
  Conv& conv_;
};

}  // namespace vtrain::models::dc_ae
