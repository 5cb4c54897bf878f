#pragma once

#include <string>
#include <vector>

#include "worker/recipes/unified/networks.h"

namespace vtrain::recipes::unified {

// Answers prompts. What precedes the answer passes through the model once, and is remembered.
// `batch` is the prompt's, on the device. `cancelled` is asked before each pass.
class Sampler {
 public:
  // Both must outlive it.
  Sampler(const v1::Unified& options, const Networks& networks);

  int64_t PassesOfAVideo() const;
  // uint8 [T, H, W, 3]
  absl::StatusOr<at::Tensor> Generate(const v1::Prompt& prompt, const data::Batch& batch,
                                      at::Device device, const engine::Cancelled& cancelled) const;
  // The likeliest token each time.
  absl::StatusOr<std::string> Caption(const v1::Prompt& prompt, const data::Batch& batch,
                                      const engine::Cancelled& cancelled) const;

 private:
  bool Guides(double time) const;

  const v1::Unified& options_;
  const Networks& networks_;
  std::vector<double> times_;  // From 1 to 0, both included.
};

}  // namespace vtrain::recipes::unified
