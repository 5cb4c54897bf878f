#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "common/random_key.h"
#include "worker/nn/module.h"

namespace vtrain::parallel {

using NamedTensors = std::map<std::string, at::Tensor>;

// Gives a module's parameters their memory: views of one flat buffer, with gradients that are
// views of another. Clearing, reducing and updating them are then single operations.
class FlatParameters {
 public:
  struct Slot {
    nn::NamedParameter named;
    int64_t offset;
  };

  FlatParameters(nn::Module& module, at::Device device);

  void InitializeRandomly(RandomKey key) const;

  const std::vector<Slot>& slots() const { return slots_; }
  // The gaps that align the slots hold zeros.
  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  int64_t parameter_count() const;

  // Each parameter's view of a buffer that is laid out like values().
  NamedTensors Split(const at::Tensor& flat) const;

 private:
  std::vector<Slot> slots_;
  at::Tensor values_;
  at::Tensor gradients_;
};

}  // namespace vtrain::parallel
