// Normalisations of [B, T, H, W, C]. Their statistics are in fp32 at least.
#pragma once

#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"

namespace vtrain::nn {

class Norm : public Module {
 public:
  virtual at::Tensor operator()(const at::Tensor& x) const = 0;
  virtual at::Tensor WithSilu(const at::Tensor& x) const { return at::silu((*this)(x)); }
};

// Scales each position's channels to a root mean square of one, then by `gamma`.
class RmsNorm final : public Norm {
 public:
  // The shape is the channel count followed by ones.
  explicit RmsNorm(std::vector<int64_t> gamma_shape);

  at::Tensor operator()(const at::Tensor& x) const override;
  at::Tensor WithSilu(const at::Tensor& x) const override;

 private:
  Parameter& gamma_;
};

// A norm that ends in a `weight` and a `bias` for each channel.
class AffineNorm : public Norm {
 public:
  explicit AffineNorm(int64_t channels);

 protected:
  const at::Tensor& weight() const { return weight_.value; }
  const at::Tensor& bias() const { return bias_.value; }

 private:
  Parameter& weight_;
  Parameter& bias_;
};

// Over each position's channels.
class LayerNorm final : public AffineNorm {
 public:
  using AffineNorm::AffineNorm;

  at::Tensor operator()(const at::Tensor& x) const override;
};

// Over each group of channels at all positions of a clip, or of a frame.
class GroupNorm final : public AffineNorm {
 public:
  GroupNorm(int64_t channels, int64_t groups, bool per_frame);

  at::Tensor operator()(const at::Tensor& x) const override;

 private:
  int64_t groups_;
  bool per_frame_;
};

}  // namespace vtrain::nn
