#pragma once

#include <string>

#include "worker/nn/layers.h"
#include "worker/nn/norms.h"

namespace vtrain::nn {

enum class NormKind { kRms, kLayer, kGroup };

// Which norms and causal convolutions an architecture is made of, and how it names them.
struct Style {
  NormKind norm = NormKind::kRms;
  int64_t groups = 32;
  Padding padding = Padding::kZeros;
  // Convolutions are 2D, and no statistic spans frames.
  bool per_frame = false;
  double dropout = 0;
  // The levels that the published model's wrappers add to a layer's name.
  std::string norm_suffix;
  std::string conv_suffix;
  std::string shortcut_name = "conv_shortcut";

  Norm& AddNorm(Module& parent, const std::string& name, int64_t channels) const;
  // Keeps the clip's size.
  Conv& AddConv(Module& parent, const std::string& name, int64_t in, int64_t out,
                int64_t kernel = 3) const;
  // With a kernel of 3. The padding in time is added here.
  Conv& AddConv(Module& parent, const std::string& name, int64_t in, int64_t out,
                kernels::ConvGeometry geometry) const;
};

}  // namespace vtrain::nn
