#include "worker/kernels/ops.h"

#include "worker/kernels/cpu_conv.h"
#include "worker/kernels/cpu_depthwise_conv.h"
#include "worker/kernels/cpu_linear.h"
#include "worker/kernels/cpu_unit_distance.h"
#include "worker/kernels/cpu_vector.h"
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
  if (IsPointwise(weight, geometry)) return Linear(x, weight.flatten(1), bias);
#ifdef VT_ONEDNN
  if (SuitsCpuKernels(x)) {
    const at::Tensor offsets =
        bias.defined() ? Widened(bias) : at::zeros({weight.size(0)}, x.options().dtype(at::kFloat));
    return CpuConv3d(Widened(x), Widened(weight), offsets, geometry).to(x.scalar_type());
  }
#endif
  return PortableConv3d(x, weight, bias, geometry);
}

at::Tensor Linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  // For less, packing and waking the threads cost more than they gain.
  constexpr int64_t kFewestProducts = 1 << 22;
  if (x.is_cpu() && x.scalar_type() == at::kFloat &&
      x.numel() * weight.size(0) >= kFewestProducts && HasAvx2())
    return CpuLinear(x, weight, bias);
  return at::linear(x, weight, bias);
}

at::Tensor UpsampledConv3d(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                           const ConvGeometry& geometry) {
  // Of an output's three taps, two fall on one pixel of x. So each pair of neighbours in x gives
  // the two outputs that lie between them, and the first and the last are one too many.
  at::Tensor taps = weight.to(at::promote_types(weight.scalar_type(), at::kFloat));
  for (const int64_t axis : {-1, -2}) {
    const std::vector<at::Tensor> t = taps.unbind(axis);
    taps = at::cat({at::stack({t[0] + t[1], t[2]}, axis), at::stack({t[0], t[1] + t[2]}, axis)});
  }
  const at::Tensor y =
      Conv3d(x, taps.to(weight.scalar_type()), bias.defined() ? bias.repeat(4) : bias, geometry);
  return y.unflatten(4, {2, 2, -1})
      .transpose(3, 4)
      .flatten(4, 5)
      .flatten(2, 3)
      .slice(2, 1, -1)
      .slice(3, 1, -1)
      .contiguous();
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
