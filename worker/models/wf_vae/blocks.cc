#include "worker/models/wf_vae/blocks.h"

#include "worker/nn/clip_cache.h"
#include "worker/nn/rearrange.h"

namespace vtrain::models::wf_vae {

AttentionBlock::AttentionBlock(int64_t channels, const nn::Style& style)
    : norm_(style.AddNorm(*this, "norm", channels)),
      query_(style.AddConv(*this, "q", channels, channels, 1)),
      key_(style.AddConv(*this, "k", channels, channels, 1)),
      value_(style.AddConv(*this, "v", channels, channels, 1)),
      out_(style.AddConv(*this, "proj_out", channels, channels, 1)) {}

nn::Tensors AttentionBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  const at::Tensor y = norm_(x);
  // Frames stand where heads would: [B, T, H * W, C].
  const at::Tensor query = query_(y).flatten(2, 3);
  const at::Tensor key = key_(y).flatten(2, 3);
  const at::Tensor value = value_(y).flatten(2, 3);
  return {x + out_(at::scaled_dot_product_attention(query, key, value).reshape(x.sizes()))};
}

Downsampler::Downsampler(int64_t channels, const nn::Style& style)
    : conv_(style.AddConv(*this, "conv", channels, channels,
                          {.stride = {style.per_frame ? 1 : 2, 2, 2}, .pad_after = {0, 1, 1}})) {}

nn::Tensors Downsampler::Forward(const nn::Tensors& inputs) const {
  return {conv_(inputs.front())};
}

Upsampler::Upsampler(int64_t channels, const nn::Style& style, bool linear_in_time)
    : per_frame_(style.per_frame),
      linear_in_time_(linear_in_time),
      conv_(style.AddConv(*this, "conv", channels, channels)) {}

nn::Tensors Upsampler::Forward(const nn::Tensors& inputs) const {
  at::Tensor x = inputs.front();
  if (per_frame_) return {conv_.OfUpsampled(x)};
  const auto twice = linear_in_time_ ? nn::InterpolateTwice : nn::RepeatTwice;
  const at::Tensor joined = nn::WithEarlierFrames(this, x, 1);
  if (!nn::StartsClip()) {
    x = twice(joined, 1).slice(1, 2);
  } else if (x.size(1) > 1) {
    // The first frame stays one frame, and is no neighbour of the second.
    const nn::Tensors parts = x.split_with_sizes({1, x.size(1) - 1}, 1);
    x = at::cat({parts[0], twice(parts[1], 1)}, 1);
  }
  return {conv_(nn::InterpolateTwice(nn::InterpolateTwice(x, 2), 3))};
}

}  // namespace vtrain::models::wf_vae
