#pragma once

#include <filesystem>

#include "common/file_system.h"
#include "tests/support/recipe_from_file.h"

namespace vtrain::test {

// Writes job.yaml for a very small autoencoder, which reads `clips` and writes `run` beside it.
inline std::filesystem::path WriteTinyJob(const std::filesystem::path& folder) {
  CHECK_OK(FileSystem().WriteFile(folder / "job.yaml", R"(
output: run
data:
  train: [{path: clips}]
  validation: [{path: clips}]
  clip: {frames: 5, height: 16, width: 16}
optimizer: {lr: 1e-3, clip_norm: 10, weight_decay: 0.1, schedule: cosine}
train: {steps: 6, micro_batches: 4}
eval: {every: 3}
checkpoint: {every: 2, keep: 2}
autoencoder:
  loss: {pixel_error: l2}  # Under L1, a rounding difference can flip the sign of a gradient.
  model: {architecture: wan, config: {base_dim: 4, num_res_blocks: 1}}
)"));
  return folder / "job.yaml";
}

}  // namespace vtrain::test
