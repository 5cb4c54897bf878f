#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"
#include "worker/nn/module.h"

namespace vtrain::models {

// The 3D PatchGAN discriminator, with MindSpeed-MM's tensor names. Its norms always use the batch's
// own statistics, and keep none. It has no blocks, since its graph is walked more than once.
class PatchGan final : public nn::Module {
 public:
  struct Options {
    int layers = 4;  // Those that halve height and width.
    int64_t width = 64;
    double dropout = 0;
  };
  using NamedTensors = std::map<std::string, at::Tensor>;

  explicit PatchGan(const Options& options);

  // video: [B, T, H, W, 3] -> logits [B, t, h, w, 1]. It runs in the video's type.
  at::Tensor operator()(const at::Tensor& video) const;
  // t * h * w.
  int64_t LogitsPerClip(kernels::Triple clip) const;

  // Renumbers the layers of a network that counted its dropout modules too, and drops the norms'
  // running statistics.
  NamedTensors Import(const NamedTensors& published) const;

 private:
  struct Layer {
    kernels::ConvGeometry geometry;
    nn::Parameter *weight = nullptr, *bias = nullptr;
    nn::Parameter *norm_weight = nullptr, *norm_bias = nullptr;
  };

  void AddLayer(int64_t out, kernels::Triple stride, bool normalised);
  std::string NextName();

  double dropout_;
  std::vector<Layer> layers_;
  int next_number_ = 0;
  std::vector<int> numbers_;  // Of the modules that have parameters.
};

}  // namespace vtrain::models
