#include "worker/nn/residual_block.h"

namespace vtrain::nn {

ResidualBlock::ResidualBlock(int64_t in, int64_t out, const Style& style)
    : dropout_(style.dropout),
      norm1_(style.AddNorm(*this, "norm1", in)),
      conv1_(style.AddConv(*this, "conv1", in, out)),
      norm2_(style.AddNorm(*this, "norm2", out)),
      conv2_(style.AddConv(*this, "conv2", out, out)),
      shortcut_(in == out ? nullptr : &style.AddConv(*this, style.shortcut_name, in, out, 1)) {}

Tensors ResidualBlock::Forward(const Tensors& inputs) const {
  const at::Tensor& x = inputs.front();
  at::Tensor y = norm1_.WithSiluInto(std::cref(conv1_), x);
  y = norm2_.WithSiluInto(
      [&](const at::Tensor& z) { return conv2_(at::dropout(z, dropout_, training())); }, y);
  return {y + (shortcut_ == nullptr ? x : (*shortcut_)(x))};
}

}  // namespace vtrain::nn
