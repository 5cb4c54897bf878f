#pragma once

#include "worker/models/unet/attention.h"
#include "worker/nn/block.h"
#include "worker/nn/sequence.h"

namespace vtrain::models::unet {

// Self-attention, cross-attention and a GEGLU, between two projections, added to the input.
class TransformerBlock final : public nn::Block {
 public:
  // The last two are [B, 1 or T, tokens, context_width], and there only if the block sees them.
  enum Input { kFeatures, kContext, kImage };

  // The tokens are each frame's positions, or each position's frames.
  enum class Axis { kSpace, kTime };
  // All are matrix products. They differ in the weight's shape, and in that LoRA takes the first.
  enum class Projection { kLinear, kConv1d, kConv2d };

  struct Options {
    int64_t heads, head_width;
    int64_t groups = 32;
    Axis axis = Axis::kSpace;
    Projection projection = Projection::kLinear;
    int64_t context_width = 0;  // With 0, the second attention is self-attention too.
    bool sees_image = false;
    bool disco_attention = false;  // Across frames, between the other two.
    bool starts_as_identity = false;
  };
  TransformerBlock(int64_t channels, const Options& options);

 private:
  nn::Module& AddProjection(nn::Sequence& into, const char* name, int64_t in, int64_t out);
  nn::Tensors Forward(const nn::Tensors& inputs) const override;

  Options options_;
  nn::Sequence in_, out_;
  LayerNorm *norm1_, *norm2_, *norm3_;
  Attention *first_, *across_frames_ = nullptr, *second_;
  nn::Linear *widen_, *narrow_;
};

}  // namespace vtrain::models::unet
