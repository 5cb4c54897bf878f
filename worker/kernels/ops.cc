#include "worker/kernels/ops.h"

#include "worker/kernels/cpu_conv.h"
#include "worker/kernels/cpu_norm_silu.h"
#include "worker/kernels/portable_conv.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

bool IsCpuFloat(const at::Tensor& x) { return x.is_cpu() && x.scalar_type() == at::kFloat; }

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
  if (IsCpuFloat(x)) return CpuConv3d(x, weight, bias, geometry);
#endif
  return PortableConv3d(x, weight, bias, geometry);
}

at::Tensor RmsNormSilu(const at::Tensor& x, const at::Tensor& gamma) {
  TORCH_CHECK(gamma.dim() == 1 && x.size(-1) == gamma.size(0), "RmsNormSilu: input ", x.sizes(),
              " does not fit gamma ", gamma.sizes());
  return IsCpuFloat(x) ? CpuRmsNormSilu(x, gamma) : reference::RmsNormSilu(x, gamma);
}

}  // namespace vtrain::kernels
