// The nodes that compute on sizes and other Python numbers.
#pragma once

#include <span>
#include <string_view>

#include <ATen/core/ivalue.h>

namespace vtrain::program {

struct Arithmetic {
  std::string_view target;
  size_t arguments;
  c10::IValue (*apply)(std::span<const c10::IValue>);
};

// Null if `target` is not such a node.
const Arithmetic* FindArithmetic(std::string_view target);

}  // namespace vtrain::program
