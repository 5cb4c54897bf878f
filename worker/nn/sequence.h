#pragma once

#include <functional>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::nn {

// Runs layers one after another. They belong to whichever module they were added to.
class Sequence {
 public:
  template <typename Layer>
  void Append(const Layer& layer) {
    layers_.emplace_back(std::cref(layer));
  }

  size_t size() const { return layers_.size(); }

  at::Tensor operator()(at::Tensor x) const {
    for (const auto& layer : layers_) x = layer(x);
    return x;
  }

 private:
  std::vector<std::function<at::Tensor(const at::Tensor&)>> layers_;
};

}  // namespace vtrain::nn
