// What Qwen's language model and its vision tower share.
#pragma once

#include <cstdint>

#include <ATen/ATen.h>

#include "worker/kernels/norms.h"
#include "worker/kernels/pointwise.h"
#include "worker/nn/layers.h"

namespace vtrain::models::qwen {

// Over the last axis.
class RmsNorm : public nn::Module {
 public:
  RmsNorm(int64_t width, double epsilon)
      : epsilon_(epsilon), weight_(AddParameter("weight", {.shape = {width}, .mean = 1})) {}

  at::Tensor operator()(const at::Tensor& x) const {
    return kernels::RowNorm(x, weight_.value, {}, {.epsilon = epsilon_});
  }

 private:
  double epsilon_;
  nn::Parameter& weight_;
};

class GatedMlp : public nn::Module {
 public:
  GatedMlp(int64_t width, int64_t inner, nn::Bias bias)
      : gate_(Add<nn::Linear>("gate_proj", width, inner, bias)),
        up_(Add<nn::Linear>("up_proj", width, inner, bias)),
        down_(Add<nn::Linear>("down_proj", inner, width, bias)) {}

  at::Tensor operator()(const at::Tensor& x) const {
    return down_(kernels::Activate(gate_(x), kernels::Activation::kSilu, up_(x)));
  }

 private:
  nn::Linear &gate_, &up_, &down_;
};

// [count]: from 1 down towards 1 / base, in equal ratios.
inline at::Tensor Frequencies(int64_t count, double base, const at::TensorOptions& options) {
  return at::pow(base, at::arange(count, options) / static_cast<double>(count)).reciprocal();
}

// RoPE, which turns channel i together with channel i + D / 2.
struct Rotation {
  // angles: fp32 [N, D / 2]
  static Rotation By(const at::Tensor& angles, at::ScalarType type) {
    const at::Tensor cos = angles.cos(), sin = angles.sin();
    return {at::cat({cos, cos}, 1).unsqueeze(1).to(type),
            at::cat({-sin, sin}, 1).unsqueeze(1).to(type)};
  }

  // x: [..., N, heads, D]
  at::Tensor operator()(const at::Tensor& x) const {
    return at::addcmul(x * cos, x.roll(x.size(-1) / 2, -1), signed_sin);
  }

  at::Tensor cos, signed_sin;
};

}  // namespace vtrain::models::qwen
