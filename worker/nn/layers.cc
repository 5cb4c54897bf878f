#include "worker/nn/layers.h"

#include <cmath>
#include <utility>

#include "worker/kernels/ops.h"
#include "worker/kernels/reference.h"

namespace vtrain::nn {
namespace {

Parameter ConvWeight(int64_t in, int64_t out, std::vector<int64_t> shape) {
  const auto fan_in = static_cast<double>(in * c10::multiply_integers(shape));
  shape.insert(shape.begin(), {out, in});
  return {.shape = std::move(shape), .spread = 1 / std::sqrt(fan_in)};
}

}  // namespace

Conv::Conv(int64_t in, int64_t out, const std::vector<int64_t>& kernel,
           const kernels::ConvGeometry& geometry, Bias bias)
    : geometry_(geometry),
      weight_(AddParameter("weight", ConvWeight(in, out, kernel))),
      bias_(bias == Bias::kNone
                ? nullptr
                : &AddParameter("bias", {.shape = {out}, .spread = weight_.spread})) {}

at::Tensor Conv::operator()(const at::Tensor& x) const {
  const at::Tensor& weight = weight_.value;
  return kernels::Conv3d(x, weight.dim() == 4 ? weight.unsqueeze(2) : weight,
                         bias_ == nullptr ? at::Tensor() : bias_->value, geometry_);
}

CausalConv::CausalConv(int64_t in, int64_t out, const kernels::Triple& kernel)
    : Conv(in, out, {kernel.begin(), kernel.end()},
           {.pad_before = {kernel[0] - 1, kernel[1] / 2, kernel[2] / 2},
            .pad_after = {0, kernel[1] / 2, kernel[2] / 2}}) {}

RmsNorm::RmsNorm(std::vector<int64_t> gamma_shape)
    : gamma_(AddParameter("gamma", {.shape = std::move(gamma_shape), .mean = 1})) {}

at::Tensor RmsNorm::operator()(const at::Tensor& x) const {
  return kernels::reference::RmsNorm(x, gamma_.value.flatten());
}

at::Tensor RmsNorm::WithSilu(const at::Tensor& x) const {
  return kernels::RmsNormSilu(x, gamma_.value.flatten());
}

}  // namespace vtrain::nn
