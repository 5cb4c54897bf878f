#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>

namespace vtrain::data {

// A micro-batch: each named field of its samples, stacked. `video` is uint8 [B, T, H, W, 3].
using Batch = std::map<std::string, at::Tensor>;

inline Batch ToDevice(Batch batch, at::Device device) {
  for (auto& [name, field] : batch)
    field = field.to(device, field.scalar_type(), /*non_blocking=*/true);
  return batch;
}

}  // namespace vtrain::data
