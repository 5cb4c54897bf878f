#include "worker/models/dc_ae/layers.h"

#include "worker/kernels/ops.h"

namespace vtrain::models::dc_ae {

Conv::Conv(int64_t in, int64_t out, int64_t kernel, nn::Bias bias, const kernels::Triple& stride)
    : nn::Conv(in, out, {kernel, kernel, kernel},
               {.stride = stride,
                .pad_before = {kernel / 2, kernel / 2, kernel / 2},
                .pad_after = {kernel / 2, kernel / 2, kernel / 2}},
               bias) {}

DepthwiseConv::DepthwiseConv(int64_t channels, int64_t kernel, nn::Bias bias)
    : weight_(AddParameter("weight", nn::Weight(1, channels, {kernel, kernel, kernel}))),
      bias_(bias == nn::Bias::kNone ? nullptr : &AddParameter("bias", {.shape = {channels}})) {}

at::Tensor DepthwiseConv::operator()(const at::Tensor& x) const {
  const at::Tensor y = kernels::DepthwiseConv3d(x, weight_.value);
  return bias_ == nullptr ? y : y + bias_->value;
}

GroupedLinear::GroupedLinear(int64_t channels, int64_t width)
    : weight_(AddParameter("weight", nn::Weight(width, channels, {1, 1, 1}))) {}

at::Tensor GroupedLinear::operator()(const at::Tensor& x) const {
  const int64_t width = weight_.shape[1];
  const at::Tensor matrices = weight_.value.view({-1, width, width});
  const at::Tensor groups = x.reshape({-1, matrices.size(0), width}).transpose(0, 1);
  return groups.bmm(matrices.mT()).transpose(0, 1).reshape(x.sizes());
}

}  // namespace vtrain::models::dc_ae
