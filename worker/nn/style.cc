#include "worker/nn/style.h"

#include <vector>

namespace vtrain::nn {
namespace {

using Shape = std::vector<int64_t>;

Conv& AddCausal(const Style& style, Module& parent, const std::string& name, int64_t in,
                int64_t out, int64_t kernel, kernels::ConvGeometry geometry) {
  geometry.pad_before[0] = style.per_frame ? 0 : kernel - 1;
  return parent.Add<Conv>(name + style.conv_suffix, in, out, Shape(style.per_frame ? 2 : 3, kernel),
                          geometry, Bias::kLearned, style.padding);
}

}  // namespace

Norm& Style::AddNorm(Module& parent, const std::string& name, int64_t channels) const {
  const std::string whole = name + norm_suffix;
  if (norm == NormKind::kLayer) return parent.Add<LayerNorm>(whole, channels);
  if (norm == NormKind::kGroup) return parent.Add<GroupNorm>(whole, channels, groups, per_frame);
  return parent.Add<RmsNorm>(whole, Shape{channels, 1, 1, 1});
}

Conv& Style::AddConv(Module& parent, const std::string& name, int64_t in, int64_t out,
                     int64_t kernel) const {
  const kernels::Triple half{0, kernel / 2, kernel / 2};
  return AddCausal(*this, parent, name, in, out, kernel, {.pad_before = half, .pad_after = half});
}

Conv& Style::AddConv(Module& parent, const std::string& name, int64_t in, int64_t out,
                     kernels::ConvGeometry geometry) const {
  return AddCausal(*this, parent, name, in, out, 3, geometry);
}

}  // namespace vtrain::nn
