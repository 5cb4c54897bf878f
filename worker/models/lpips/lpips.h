#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/kernels/conv_geometry.h"
#include "worker/nn/module.h"

namespace vtrain::models {

// Zhang et al.'s perceptual distance, version 0.1: the weighted squared difference of an ImageNet
// network's unit-length features. Its parameters are torchvision's `features.N.weight` and `.bias`,
// and the heads `linN.model.1.weight`.
class Lpips final : public nn::Module {
 public:
  enum class Network { kVgg, kAlex };
  using NamedTensors = std::map<std::string, at::Tensor>;

  explicit Lpips(Network network);

  // The least height and width.
  int64_t smallest_side() const { return network_ == Network::kVgg ? 16 : 31; }

  // a, b: [N, H, W, 3] in [-1, 1] -> fp32 [N]. The network runs in their type.
  at::Tensor Distance(const at::Tensor& a, const at::Tensor& b) const;

  // Takes the parameters from the tensors of a classifier, of the heads, or of a whole LPIPS
  // module, which may lie inside a trainer's checkpoint. Tensors that are none of its business are
  // dropped.
  static NamedTensors Import(const NamedTensors& published);

 private:
  struct Layer {
    nn::Parameter *weight, *bias;
    kernels::ConvGeometry geometry;
    int64_t pool_before = 0;        // The window of a max-pool of stride 2, if there is one.
    nn::Parameter* head = nullptr;  // If its output is compared.
  };

  Layer& AddLayer(int index, int64_t out, int64_t kernel, int64_t stride, int64_t padding);
  void AddHead();
  std::vector<at::Tensor> Features(const at::Tensor& frames) const;

  Network network_;
  std::vector<Layer> layers_;
};

}  // namespace vtrain::models
