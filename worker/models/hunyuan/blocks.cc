#include "worker/models/hunyuan/blocks.h"

#include "worker/nn/rearrange.h"

namespace vtrain::models::hunyuan {

AttentionBlock::AttentionBlock(int64_t channels, const nn::Style& style)
    : norm_(style.AddNorm(*this, "group_norm", channels)),
      query_(Add<nn::Linear>("to_q", channels, channels)),
      key_(Add<nn::Linear>("to_k", channels, channels)),
      value_(Add<nn::Linear>("to_v", channels, channels)),
      out_(Add<nn::Linear>("to_out.0", channels, channels)) {}

nn::Tensors AttentionBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  const at::Tensor tokens = norm_(x).flatten(1, 3).unsqueeze(1);  // [B, 1, T * H * W, C]
  const nn::Tensors queries = query_(tokens).chunk(x.size(1), 2);
  const at::Tensor keys = key_(tokens);
  const at::Tensor values = value_(tokens);
  // A frame at a time needs no mask, and does not compute the half that a mask would hide.
  nn::Tensors frames;
  int64_t seen = 0;
  for (const at::Tensor& query : queries) {
    seen += query.size(2);
    frames.push_back(at::scaled_dot_product_attention(query, keys.narrow(2, 0, seen),
                                                      values.narrow(2, 0, seen)));
  }
  return {x + out_(at::cat(frames, 2)).view(x.sizes())};
}

Downsampler::Downsampler(int64_t channels, const nn::Style& style, bool time, bool space)
    : conv_(style.AddConv(*this, "conv", channels, channels,
                          {.stride = {time ? 2 : 1, space ? 2 : 1, space ? 2 : 1},
                           .pad_before = {0, 1, 1},
                           .pad_after = {0, 1, 1}})) {}

nn::Tensors Downsampler::Forward(const nn::Tensors& inputs) const {
  return {conv_(inputs.front())};
}

Upsampler::Upsampler(int64_t channels, const nn::Style& style, bool time, bool space)
    : time_(time), space_(space), conv_(style.AddConv(*this, "conv", channels, channels)) {}

nn::Tensors Upsampler::Forward(const nn::Tensors& inputs) const {
  const at::Tensor x = time_ ? nn::RepeatTwice(inputs.front(), 1).slice(1, 1) : inputs.front();
  return {space_ ? conv_.OfUpsampled(x) : conv_(x)};
}

}  // namespace vtrain::models::hunyuan
