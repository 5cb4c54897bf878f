// Layers that video models share. Activations are [B, T, H, W, C]; parameters have PyTorch's shapes
// and initial distributions.
#pragma once

#include <vector>

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"
#include "worker/nn/module.h"

namespace vtrain::nn {

enum class Bias { kLearned, kNone };
// What a convolution sees beyond the clip: zeros, the nearest frame in time but zeros in space, or
// the nearest position on every axis.
enum class Padding { kZeros, kNearestFrame, kNearest };

// A convolution's or a linear layer's weight, [out, in, kernel...].
Parameter Weight(int64_t in, int64_t out, std::vector<int64_t> kernel = {});

class Conv : public Module {
 public:
  // A kernel of two sizes is a 2D convolution of each frame.
  Conv(int64_t in, int64_t out, const std::vector<int64_t>& kernel,
       const kernels::ConvGeometry& geometry = {}, Bias bias = Bias::kLearned,
       Padding padding = Padding::kZeros);

  at::Tensor operator()(const at::Tensor& x) const { return Apply(x, /*upsampled=*/false); }
  // Of x with each pixel repeated over 2x2. The kernel is 3x3 in space, and keeps the size.
  at::Tensor OfUpsampled(const at::Tensor& x) const { return Apply(x, /*upsampled=*/true); }

 private:
  at::Tensor Apply(const at::Tensor& x, bool upsampled) const;

  kernels::ConvGeometry geometry_;
  Padding padding_;
  Parameter& weight_;
  Parameter* bias_;
};

// Keeps the clip's size, and lets no frame see a later one.
class CausalConv : public Conv {
 public:
  CausalConv(int64_t in, int64_t out, const kernels::Triple& kernel);
};

class Linear : public Module {
 public:
  Linear(int64_t in, int64_t out, Bias bias = Bias::kLearned);

  // Adds `scale * B A x` to the result, by the parameters `lora_A.weight` and `lora_B.weight`.
  void AddAdapter(int64_t rank, double scale);

  at::Tensor operator()(const at::Tensor& x) const;

 private:
  Parameter& weight_;
  Parameter* bias_;
  Parameter *down_ = nullptr, *up_ = nullptr;
  double adapter_scale_ = 0;
};

}  // namespace vtrain::nn
