#pragma once

#include "worker/nn/block.h"
#include "worker/nn/style.h"

namespace vtrain::nn {

// Norm, SiLU and convolution, twice, added to the input.
class ResidualBlock final : public Block {
 public:
  ResidualBlock(int64_t in, int64_t out, const Style& style);

 private:
  Tensors Forward(const Tensors& inputs) const override;

  double dropout_;
  Norm& norm1_;
  Conv& conv1_;
  Norm& norm2_;
  Conv& conv2_;
  Conv* shortcut_;
};

}  // namespace vtrain::nn
