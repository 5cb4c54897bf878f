#include "worker/nn/layers.h"

#include <cmath>
#include <utility>

#include "worker/kernels/ops.h"
#include "worker/kernels/repeat_edges.h"
#include "worker/nn/clip_cache.h"

namespace vtrain::nn {

Parameter Weight(int64_t in, int64_t out, std::vector<int64_t> kernel) {
  const auto fan_in = static_cast<double>(in * c10::multiply_integers(kernel));
  kernel.insert(kernel.begin(), {out, in});
  return {.shape = std::move(kernel), .spread = 1 / std::sqrt(fan_in)};
}

Conv::Conv(int64_t in, int64_t out, const std::vector<int64_t>& kernel,
           const kernels::ConvGeometry& geometry, Bias bias, Padding padding)
    : geometry_(geometry),
      padding_(padding),
      weight_(AddParameter("weight", Weight(in, out, kernel))),
      bias_(bias == Bias::kNone
                ? nullptr
                : &AddParameter("bias", {.shape = {out}, .spread = weight_.spread})) {}

at::Tensor Conv::Apply(const at::Tensor& x, bool upsampled) const {
  const at::Tensor& weight = weight_.value;
  kernels::ConvGeometry geometry = geometry_;
  at::Tensor input = x;
  if (geometry.pad_before[0] > 0) {
    const int64_t reach = weight.size(2) - geometry.stride[0];
    input = WithEarlierFrames(this, x, reach);
    if (const int64_t earlier = input.size(1) - x.size(1)) geometry.pad_before[0] = reach - earlier;
  }
  // The kernel pads with zeros, and so is left only those.
  kernels::Triple before{}, after{};
  for (int axis = 0; axis < 3; ++axis) {
    if (padding_ == Padding::kZeros || (padding_ == Padding::kNearestFrame && axis > 0)) break;
    std::swap(before[axis], geometry.pad_before[axis]);
    std::swap(after[axis], geometry.pad_after[axis]);
  }
  return (upsampled ? kernels::UpsampledConv3d : kernels::Conv3d)(
      kernels::RepeatEdges(input, before, after), weight.dim() == 4 ? weight.unsqueeze(2) : weight,
      bias_ == nullptr ? at::Tensor() : bias_->value, geometry);
}

CausalConv::CausalConv(int64_t in, int64_t out, const kernels::Triple& kernel)
    : Conv(in, out, {kernel.begin(), kernel.end()},
           {.pad_before = {kernel[0] - 1, kernel[1] / 2, kernel[2] / 2},
            .pad_after = {0, kernel[1] / 2, kernel[2] / 2}}) {}

Linear::Linear(int64_t in, int64_t out, Bias bias)
    : weight_(AddParameter("weight", Weight(in, out))),
      bias_(bias == Bias::kNone
                ? nullptr
                : &AddParameter("bias", {.shape = {out}, .spread = weight_.spread})) {}

void Linear::AddAdapter(int64_t rank, double scale) {
  down_ = &AddParameter("lora_A.weight", Weight(weight_.shape[1], rank));
  up_ = &AddParameter("lora_B.weight", {.shape = {weight_.shape[0], rank}});
  adapter_scale_ = scale;
}

at::Tensor Linear::operator()(const at::Tensor& x) const {
  at::Tensor y = kernels::Linear(x, weight_.value, bias_ == nullptr ? at::Tensor() : bias_->value);
  if (down_ == nullptr) return y;
  const at::Tensor low = kernels::Linear(x, down_->value, {});
  return y.add_(kernels::Linear(low, up_->value, {}), adapter_scale_);
}

}  // namespace vtrain::nn
