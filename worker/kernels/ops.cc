#include "worker/kernels/ops.h"

#include "worker/kernels/cpu_conv.h"
#include "worker/kernels/cpu_depthwise_conv.h"
#include "worker/kernels/cpu_norm_silu.h"
#include "worker/kernels/cpu_unit_distance.h"
#include "worker/kernels/portable_conv.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

// The CPU kernels are for floats. Widening 16-bit inputs gives what a GPU's kernels do, which
// multiply in 16 bits and add in 32.
bool SuitsCpuKernels(const at::Tensor& x) { return x.is_cpu() && x.scalar_type() != at::kDouble; }
at::Tensor Widened(const at::Tensor& x) { return x.to(at::kFloat); }

bool IsPointwise(const at::Tensor& weight, const ConvGeometry& geometry) {
  return weight.numel() == weight.size(0) * weight.size(1) && geometry.stride == Triple{1, 1, 1} &&
         geometry.pad_before == Triple{} && geometry.pad_after == Triple{};
}

}  // namespace

at::Tensor Conv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                  const ConvGeometry& geometry) {
  TORCH_CHECK(x.dim() == 5 && weight.dim() == 5 && x.size(4) == weight.size(1), "Conv3d: input ",
              x.sizes(), " does not fit weight ", weight.sizes());
  if (IsPointwise(weight, geometry)) return at::linear(x, weight.flatten(1), bias);
#ifdef VT_ONEDNN
  if (SuitsCpuKernels(x)) {
    const at::Tensor offsets =
        bias.defined() ? Widened(bias) : at::zeros({weight.size(0)}, x.options().dtype(at::kFloat));
    return CpuConv3d(Widened(x), Widened(weight), offsets, geometry).to(x.scalar_type());
  }
#endif
  return PortableConv3d(x, weight, bias, geometry);
}

at::Tensor RmsNormSilu(const at::Tensor& x, const at::Tensor& gamma) {
  TORCH_CHECK(gamma.dim() == 1 && x.size(-1) == gamma.size(0), "RmsNormSilu: input ", x.sizes(),
              " does not fit gamma ", gamma.sizes());
  if (!SuitsCpuKernels(x)) return reference::RmsNormSilu(x, gamma);
  return CpuRmsNormSilu(Widened(x), Widened(gamma)).to(x.scalar_type());
}

at::Tensor DepthwiseConv3d(const at::Tensor& x, const at::Tensor& weight) {
  TORCH_CHECK(x.dim() == 5 && weight.dim() == 5 && x.size(4) == weight.size(0) &&
                  weight.size(1) == 1 && weight[0].numel() % 2 == 1,
              "DepthwiseConv3d: input ", x.sizes(), " does not fit weight ", weight.sizes());
  if (!SuitsCpuKernels(x)) return reference::DepthwiseConv3d(x, weight);
  return CpuDepthwiseConv3d(Widened(x), Widened(weight)).to(x.scalar_type());
}

at::Tensor UnitDistance(const at::Tensor& a, const at::Tensor& b, const at::Tensor& weight) {
  TORCH_CHECK(a.sizes() == b.sizes() && weight.sizes() == at::IntArrayRef(a.size(-1)),
              "UnitDistance: ", a.sizes(), ", ", b.sizes(), " and ", weight.sizes(), " do not fit");
  if (!SuitsCpuKernels(a)) return reference::UnitDistance(a, b, weight.detach());
  return CpuUnitDistance(Widened(a), Widened(b), Widened(weight.detach()));
}

}  // namespace vtrain::kernels
