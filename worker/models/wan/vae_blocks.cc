#include "worker/models/wan/vae_blocks.h"

#include <vector>

#include "worker/nn/clip_cache.h"
#include "worker/nn/rearrange.h"

namespace vtrain::models::wan {

using kernels::ConvGeometry;
using kernels::Triple;
using Shape = std::vector<int64_t>;

AttentionBlock::AttentionBlock(int64_t channels)
    : norm_(Add<nn::RmsNorm>("norm", Shape{channels, 1, 1})),
      to_qkv_(Add<nn::Conv>("to_qkv", channels, 3 * channels, Shape{1, 1})),
      proj_(Add<nn::Conv>("proj", channels, channels, Shape{1, 1})) {}

nn::Tensors AttentionBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  // Frames stand where heads would: [B, T, H * W, C].
  const nn::Tensors qkv = to_qkv_(norm_(x)).flatten(2, 3).chunk(3, -1);
  return {x + proj_(at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2]).reshape(x.sizes()))};
}

Downsampler::Downsampler(int64_t channels, bool temporal)
    : space_conv_(Add<nn::Conv>("resample.1", channels, channels, Shape{3, 3},
                                ConvGeometry{.stride = {1, 2, 2}, .pad_after = {0, 1, 1}})),
      time_conv_(temporal ? &Add<nn::Conv>("time_conv", channels, channels, Shape{3, 1, 1},
                                           ConvGeometry{.stride = {2, 1, 1}})
                          : nullptr) {}

nn::Tensors Downsampler::Forward(const nn::Tensors& inputs) const {
  const at::Tensor x = space_conv_(inputs.front());
  if (time_conv_ == nullptr) return {x};
  const at::Tensor joined = nn::WithEarlierFrames(this, x, 1);
  if (!nn::StartsClip()) return {(*time_conv_)(joined)};
  if (x.size(1) == 1) return {x};
  return {at::cat({x.narrow(1, 0, 1), (*time_conv_)(x)}, 1)};
}

Upsampler::Upsampler(int64_t in, int64_t out, bool temporal)
    : time_conv_(temporal ? &Add<nn::CausalConv>("time_conv", in, 2 * in, Triple{3, 1, 1})
                          : nullptr),
      space_conv_(Add<nn::Conv>("resample.1", in, out, Shape{3, 3},
                                ConvGeometry{.pad_before = {0, 1, 1}, .pad_after = {0, 1, 1}})) {}

nn::Tensors Upsampler::Forward(const nn::Tensors& inputs) const {
  at::Tensor x = inputs.front();
  const auto twice = [&](const at::Tensor& frames) {
    return (*time_conv_)(frames).unflatten(4, {2, -1}).movedim(4, 2).flatten(1, 2);
  };
  if (time_conv_ != nullptr && !nn::StartsClip()) {
    x = twice(x);
  } else if (time_conv_ != nullptr && x.size(1) > 1) {
    // The first frame stays one frame, and is no part of the others' history.
    const nn::Tensors parts = x.split_with_sizes({1, x.size(1) - 1}, 1);
    x = at::cat({parts[0], twice(parts[1])}, 1);
  }
  return {space_conv_.OfUpsampled(x)};
}

}  // namespace vtrain::models::wan
