// Normalisations of [B, T, H, W, C]. Their statistics are in fp32 at least.
#pragma once

#include <functional>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"

namespace vtrain::nn {

class Norm : public Module {
 public:
  using Layer = std::function<at::Tensor(const at::Tensor&)>;

  at::Tensor operator()(const at::Tensor& x) const { return Apply(x, /*silu=*/false); }
  // next(silu(norm(x))), of which backward keeps only x.
  at::Tensor WithSiluInto(const Layer& next, const at::Tensor& x) const;

 private:
  virtual at::Tensor Apply(const at::Tensor& x, bool silu) const = 0;
};

// Scales each position's channels to a root mean square of one, then by `gamma`.
class RmsNorm final : public Norm {
 public:
  // The shape is the channel count followed by ones.
  explicit RmsNorm(std::vector<int64_t> gamma_shape);

 private:
  at::Tensor Apply(const at::Tensor& x, bool silu) const override;

  Parameter& gamma_;
};

// A norm that ends in a `weight` and a `bias` for each channel.
class AffineNorm : public Norm {
 protected:
  explicit AffineNorm(int64_t channels);
  const at::Tensor& weight() const { return weight_.value; }
  const at::Tensor& bias() const { return bias_.value; }

 private:
  Parameter& weight_;
  Parameter& bias_;
};

// Over each position's channels, which are the last axis of any shape.
class LayerNorm : public AffineNorm {
 public:
  // Unless it is centred, it is an RMS norm with a bias.
  explicit LayerNorm(int64_t channels, double epsilon = 1e-6, bool centred = true)
      : AffineNorm(channels), epsilon_(epsilon), centred_(centred) {}

 private:
  at::Tensor Apply(const at::Tensor& x, bool silu) const final;

  double epsilon_;
  bool centred_;
};

// Over each group of channels at all positions of a clip, or of a frame.
class GroupNorm : public AffineNorm {
 public:
  GroupNorm(int64_t channels, int64_t groups, bool per_frame, double epsilon = 1e-6)
      : AffineNorm(channels), groups_(groups), per_frame_(per_frame), epsilon_(epsilon) {}

 private:
  at::Tensor Apply(const at::Tensor& x, bool silu) const final;

  int64_t groups_;
  bool per_frame_;
  double epsilon_;
};

}  // namespace vtrain::nn
