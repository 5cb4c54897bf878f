#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>

#include "worker/parallel/group.h"

namespace vtrain::engine {

// Everything that the host must learn about a step, as one vector that is summed over the ranks.
class ControlVector {
 public:
  ControlVector(const std::vector<std::string>& slots, at::Device device)
      : values_(at::zeros({std::ssize(slots)}, at::device(device).dtype(at::kFloat))) {
    for (const std::string& slot : slots) places_.emplace(slot, std::ssize(places_));
  }

  at::Tensor OnDevice(const std::string& slot) const { return values_[places_.at(slot)]; }

  void SumAndRead(const parallel::Group& group) {
    group.Sum(values_);
    values_ = values_.cpu();
  }

  // After SumAndRead.
  double operator[](const std::string& slot) const {
    return values_.const_data_ptr<float>()[places_.at(slot)];
  }

 private:
  at::Tensor values_;
  std::map<std::string, int64_t> places_;
};

}  // namespace vtrain::engine
