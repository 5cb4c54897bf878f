#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::nn {

// A tensor that is saved with a model and is not trained, such as a running mean. Whoever trains
// the model sets its value; the model only reads that.
struct Buffer {
  std::vector<int64_t> shape;
  at::ScalarType type = at::kFloat;
  at::Tensor value;
};

using Buffers = std::map<std::string, Buffer>;

}  // namespace vtrain::nn
