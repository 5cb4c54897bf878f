#include "worker/models/dc_ae/blocks.h"

#include "worker/kernels/pointwise.h"
#include "worker/models/dc_ae/config.h"
#include "worker/nn/rearrange.h"

namespace vtrain::models::dc_ae {
namespace {

using kernels::Triple;
constexpr nn::Bias kNoBias = nn::Bias::kNone;

// Each head's query, key and value lie side by side: [B, T, H, W, 3C] -> [B, T, H, W, C].
// It is all in fp32, since sums over a whole clip overflow fp16, in which the epsilon is zero.
at::Tensor LinearAttention(const at::Tensor& qkv) {
  constexpr double kEpsilon = 1e-15;
  const nn::Tensors parts = qkv.to(at::promote_types(qkv.scalar_type(), at::kFloat))
                                .flatten(1, 3)
                                .unflatten(2, {-1, 3, kHeadWidth})
                                .transpose(1, 2)
                                .unbind(3);  // Each is [B, heads, T * H * W, kHeadWidth].
  const at::Tensor query = parts[0].relu();
  const at::Tensor key = parts[1].relu();
  const at::Tensor weighted = query.matmul(key.mT().matmul(parts[2]));
  const at::Tensor total = query.matmul(key.sum(2).unsqueeze(3));
  return (weighted / (total + kEpsilon))
      .to(qkv.scalar_type())
      .transpose(1, 2)
      .reshape({qkv.size(0), qkv.size(1), qkv.size(2), qkv.size(3), -1});
}

Triple Factors(const at::Tensor& x, bool temporal) {
  return {temporal && x.size(1) > 1 ? 2 : 1, 2, 2};
}

}  // namespace

ConvolutionalBlock::ConvolutionalBlock(int64_t channels)
    : conv1_(Add<Conv>("main.conv1.conv", channels, channels, 3)),
      conv2_(Add<Conv>("main.conv2.conv", channels, channels, 3, kNoBias)),
      norm_(Add<RmsNorm>("main.conv2.norm", channels)) {}

nn::Tensors ConvolutionalBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  return {x + norm_(conv2_(kernels::Activate(conv1_(x), kernels::Activation::kSilu)))};
}

AttentiveBlock::AttentiveBlock(int64_t channels)
    : qkv_(Add<Conv>("context_module.main.qkv.conv", channels, 3 * channels, 1, kNoBias)),
      neighbours_(Add<DepthwiseConv>("context_module.main.aggreg.0.0", 3 * channels, 5, kNoBias)),
      neighbours_mix_(
          Add<GroupedLinear>("context_module.main.aggreg.0.1", 3 * channels, kHeadWidth)),
      attention_out_(
          Add<Conv>("context_module.main.proj.conv", 2 * channels, channels, 1, kNoBias)),
      attention_norm_(Add<RmsNorm>("context_module.main.proj.norm", channels)),
      expand_(Add<Conv>("local_module.main.inverted_conv.conv", channels, 8 * channels, 1)),
      depthwise_(Add<DepthwiseConv>("local_module.main.depth_conv.conv", 8 * channels, 3,
                                    nn::Bias::kLearned)),
      contract_(Add<Conv>("local_module.main.point_conv.conv", 4 * channels, channels, 1, kNoBias)),
      gated_norm_(Add<RmsNorm>("local_module.main.point_conv.norm", channels)) {}

nn::Tensors AttentiveBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor qkv = qkv_(inputs.front());
  const at::Tensor attended = LinearAttention(at::cat({qkv, neighbours_mix_(neighbours_(qkv))}, 4));
  const at::Tensor x = inputs.front() + attention_norm_(attention_out_(attended));
  const nn::Tensors halves = depthwise_(at::silu(expand_(x))).chunk(2, 4);
  return {x + gated_norm_(
                  contract_(kernels::Activate(halves[1], kernels::Activation::kSilu, halves[0])))};
}

Downsampler::Downsampler(int64_t in, int64_t out, bool temporal)
    : temporal_(temporal),
      conv_(
          Add<Conv>("main.conv", in, out, 3, nn::Bias::kLearned, Triple{temporal ? 2 : 1, 2, 2})) {}

nn::Tensors Downsampler::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  const at::Tensor y = conv_(x);
  return {y + nn::AverageDown(x, Factors(x, temporal_), y.size(4))};
}

Upsampler::Upsampler(int64_t in, int64_t out, bool temporal)
    : temporal_(temporal), conv_(Add<Conv>("main.conv.conv", in, out, 3)) {}

nn::Tensors Upsampler::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  const Triple factors = Factors(x, temporal_);
  const at::Tensor y = conv_.OfUpsampled(factors[0] == 2 ? nn::RepeatTwice(x, 1) : x);
  return {y + nn::DuplicateUp(x, factors, y.size(4))};
}

}  // namespace vtrain::models::dc_ae
