#include "worker/engine/profiling.h"

#include <sys/resource.h>

#include <set>
#include <utility>

#include <c10/core/CachingDeviceAllocator.h>
#include <torch/csrc/autograd/profiler_kineto.h>

#include "common/file_system.h"
#include "common/path_roots.h"
#include "common/status.h"
#include "worker/checkpoint/run_folder.h"

namespace vtrain::engine {

int64_t PeakMemoryBytes(at::Device device) {
  if (device.is_cuda()) {
    return c10::getDeviceAllocator(at::kCUDA)
        ->getDeviceStats(device.index())
        .allocated_bytes[0]
        .peak;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return int64_t{usage.ru_maxrss} << 10;
}

void Tracer::BeforeStep(int64_t step) {
  namespace impl = torch::profiler::impl;
  const int64_t into = step - options_.first_step();
  if (first_traced_ != 0 || into < 0 || into >= options_.steps()) return;
  const impl::ProfilerConfig config(impl::ProfilerState::KINETO, /*report_input_shapes=*/true);
  std::set activities{impl::ActivityType::CPU};
  if (device_.is_cuda()) activities.insert(impl::ActivityType::CUDA);
  torch::autograd::profiler::prepareProfiler(config, activities);
  torch::autograd::profiler::enableProfiler(config, activities);
  first_traced_ = step;
}

absl::Status Tracer::AfterStep(int64_t step, bool last) {
  if (first_traced_ == 0 || (!last && step + 1 - options_.first_step() < options_.steps())) {
    return absl::OkStatus();
  }
  const auto trace = torch::autograd::profiler::disableProfiler();
  const std::string name =
      absl::StrCat(checkpoint::StepName(std::exchange(first_traced_, 0)), "-rank-", rank_, ".json");
  VT_RETURN_IF_ERROR(FileSystem().EnsureFolder(folder_));
  VT_RETURN_IF_ERROR(CheckAccess(folder_ / name, Access::kWrite));
  trace->save(folder_ / name);
  return absl::OkStatus();
}

}  // namespace vtrain::engine
