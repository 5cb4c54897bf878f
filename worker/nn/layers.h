// Layers that video models share. Activations are [B, T, H, W, C]; parameters have PyTorch's shapes
// and initial distributions.
#pragma once

#include <vector>

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"
#include "worker/nn/module.h"

namespace vtrain::nn {

enum class Bias { kLearned, kNone };

class Conv : public Module {
 public:
  // A kernel of two sizes is a 2D convolution of each frame.
  Conv(int64_t in, int64_t out, const std::vector<int64_t>& kernel,
       const kernels::ConvGeometry& geometry = {}, Bias bias = Bias::kLearned);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  kernels::ConvGeometry geometry_;
  Parameter& weight_;
  Parameter* bias_;
};

// Keeps the clip's size, and lets no frame see a later one.
class CausalConv : public Conv {
 public:
  CausalConv(int64_t in, int64_t out, const kernels::Triple& kernel);
};

// Scales each position's channels to a root mean square of one, then by `gamma`.
class RmsNorm : public Module {
 public:
  // The shape is the channel count followed by ones.
  explicit RmsNorm(std::vector<int64_t> gamma_shape);

  at::Tensor operator()(const at::Tensor& x) const;
  at::Tensor WithSilu(const at::Tensor& x) const;

 private:
  Parameter& gamma_;
};

}  // namespace vtrain::nn
