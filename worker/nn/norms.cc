#include "worker/nn/norms.h"

#include <utility>

#include "worker/kernels/norms.h"
#include "worker/nn/remade.h"

namespace vtrain::nn {

at::Tensor Norm::WithSiluInto(const Layer& next, const at::Tensor& x) const {
  return UseAndRemake([this, x] { return Apply(x, /*silu=*/true).contiguous(); }, next);
}

RmsNorm::RmsNorm(std::vector<int64_t> gamma_shape)
    : gamma_(AddParameter("gamma", {.shape = std::move(gamma_shape), .mean = 1})) {}

at::Tensor RmsNorm::Apply(const at::Tensor& x, bool silu) const {
  // As in PyTorch's `normalize`, a length below 1e-12 counts as that.
  return kernels::RowNorm(
      x, gamma_.value.flatten(), {},
      {.least_variance = 1e-24 / static_cast<double>(x.size(-1)), .silu = silu});
}

AffineNorm::AffineNorm(int64_t channels)
    : weight_(AddParameter("weight", {.shape = {channels}, .mean = 1})),
      bias_(AddParameter("bias", {.shape = {channels}})) {}

at::Tensor LayerNorm::Apply(const at::Tensor& x, bool silu) const {
  return kernels::RowNorm(x, weight(), bias(),
                          {.centred = centred_, .epsilon = epsilon_, .silu = silu});
}

at::Tensor GroupNorm::Apply(const at::Tensor& x, bool silu) const {
  const int64_t samples = x.size(0) * (per_frame_ ? x.size(1) : 1);
  return kernels::GroupNorm(x.reshape({samples, -1, x.size(4)}), weight(), bias(),
                            {groups_, epsilon_, silu})
      .view(x.sizes());
}

}  // namespace vtrain::nn
