// The layers that only Video DC-AE has. Each takes [B, T, H, W, C].
#pragma once

#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::models::dc_ae {

// A cubic kernel, with zeros on all sides: a frame sees later ones too.
class Conv final : public nn::Conv {
 public:
  Conv(int64_t in, int64_t out, int64_t kernel, nn::Bias bias = nn::Bias::kLearned,
       const kernels::Triple& stride = {1, 1, 1});
};

// The same, of each channel by itself.
class DepthwiseConv final : public nn::Module {
 public:
  DepthwiseConv(int64_t channels, int64_t kernel, nn::Bias bias);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  nn::Parameter& weight_;
  nn::Parameter* bias_;
};

// Mixes each run of `width` channels among themselves: a grouped convolution of size one.
class GroupedLinear final : public nn::Module {
 public:
  GroupedLinear(int64_t channels, int64_t width);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  nn::Parameter& weight_;
};

// Unlike nn::RmsNorm, it has a bias, and an epsilon under the root.
class RmsNorm final : public nn::LayerNorm {
 public:
  explicit RmsNorm(int64_t channels) : LayerNorm(channels, /*epsilon=*/1e-5, /*centred=*/false) {}
};

}  // namespace vtrain::models::dc_ae
