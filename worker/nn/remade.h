#pragma once

#include <functional>

#include <ATen/core/Tensor.h>

namespace vtrain::nn {

// use(make()), but what `make` gave is not kept for backward: it is made again just before. That
// suits a norm before a convolution, which costs little and whose own backward keeps its input.
// `make` must give a new, contiguous tensor, the same each time, and own what it needs.
at::Tensor UseAndRemake(std::function<at::Tensor()> make,
                        const std::function<at::Tensor(const at::Tensor&)>& use);

}  // namespace vtrain::nn
