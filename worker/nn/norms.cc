#include "worker/nn/norms.h"

#include <utility>

#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::nn {
namespace {

constexpr double kEpsilon = 1e-6;

}  // namespace

RmsNorm::RmsNorm(std::vector<int64_t> gamma_shape)
    : gamma_(AddParameter("gamma", {.shape = std::move(gamma_shape), .mean = 1})) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  return kernels::reference::RmsNorm(x, gamma_.value.flatten());
}

at::Tensor RmsNorm::WithSilu(const at::Tensor& x) const {
  return kernels::RmsNormSilu(x, gamma_.value.flatten());
}

AffineNorm::AffineNorm(int64_t channels)
    : weight_(AddParameter("weight", {.shape = {channels}, .mean = 1})),
      bias_(AddParameter("bias", {.shape = {channels}})) {}

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  return at::layer_norm(x, x.size(-1), weight(), bias(), kEpsilon);
}

GroupNorm::GroupNorm(int64_t channels, int64_t groups, bool per_frame)
    : AffineNorm(channels), groups_(groups), per_frame_(per_frame) {}

at::Tensor GroupNorm::operator()(const at::Tensor& x) const {
  // ATen's CUDA kernel takes channels first, and so does the more accurate of its CPU kernels.
  const int64_t samples = x.size(0) * (per_frame_ ? x.size(1) : 1);
  const at::Tensor rows = x.reshape({samples, -1, x.size(4)}).transpose(1, 2).contiguous();
  return at::group_norm(rows, groups_, weight(), bias(), kEpsilon)
      .transpose(1, 2)
      .contiguous()
      .view(x.sizes());
}

}  // namespace vtrain::nn
