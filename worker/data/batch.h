#pragma once

#include <map>
#include <string>
#include <string_view>

#include <ATen/ATen.h>

namespace vtrain::data {

// A micro-batch: each named field of its samples, stacked. `video` is uint8 [B, T, H, W, 3].
using Batch = std::map<std::string, at::Tensor>;

// Fields whose names start so stay on the CPU, where they can be read without a wait.
inline constexpr std::string_view kOnHost = "host/";

inline Batch ToDevice(Batch batch, at::Device device) {
  for (auto& [name, field] : batch) {
    if (name.starts_with(kOnHost)) continue;
    field = field.to(device, field.scalar_type(), /*non_blocking=*/true);
  }
  return batch;
}

}  // namespace vtrain::data
