// The seam between models and the ways to scale them. A model runs its repeated units as blocks
// and knows nothing of ranks. Gradient buckets end between blocks, and whatever must happen around
// a block's forward pass is attached here from outside.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include <ATen/ATen.h>

#include "worker/nn/module.h"

namespace vtrain::nn {

using Tensors = std::vector<at::Tensor>;

class Block : public Module {
 public:
  using Function = std::function<Tensors(const Tensors& inputs)>;
  using Wrapper = std::function<Tensors(const Function& inner, const Tensors& inputs)>;

  Tensors Run(const Tensors& inputs) const { return run_(inputs); }
  at::Tensor operator()(const at::Tensor& x) const { return Run({x}).front(); }

  // From now on `wrapper` runs in the block's place. The last one attached is the outermost.
  void Wrap(Wrapper wrapper) {
    run_ = [wrapper = std::move(wrapper), inner = std::move(run_)](const Tensors& inputs) {
      return wrapper(inner, inputs);
    };
  }

 private:
  virtual Tensors Forward(const Tensors& inputs) const = 0;

  Function run_ = [this](const Tensors& inputs) { return Forward(inputs); };
};

}  // namespace vtrain::nn
