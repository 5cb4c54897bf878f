// How a worker uses its machine.
#pragma once

#include <filesystem>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::engine {

// The most that this process has held: tensors on a GPU, or resident memory on the CPU.
int64_t PeakMemoryBytes(at::Device device);

// Writes a Chrome trace of the spec's steps with LibTorch's profiler. One for each process.
class Tracer {
 public:
  Tracer(v1::Profile options, std::filesystem::path folder, int rank, at::Device device)
      : options_(std::move(options)), folder_(std::move(folder)), rank_(rank), device_(device) {}

  void BeforeStep(int64_t step);
  // `last` says that no step follows.
  absl::Status AfterStep(int64_t step, bool last);

 private:
  v1::Profile options_;
  std::filesystem::path folder_;
  int rank_;
  at::Device device_;
  int64_t first_traced_ = 0;  // 0 while not tracing.
};

}  // namespace vtrain::engine
