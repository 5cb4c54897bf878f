#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "common/driver_library.h"
#include "vtrain/v1/worker_service.pb.h"

namespace vtrain::report {

// As NVML writes it after "GPU-" or "MIG-".
absl::StatusOr<std::string> GpuUuid(int cuda_device);

// Reads one GPU through NVML. Any call may hang for as long as the driver does.
class GpuMeter {
 public:
  // NVML numbers GPUs differently from CUDA, so the two are matched by UUID.
  static absl::StatusOr<GpuMeter> Open(int cuda_device);

  v1::GpuReading Read() const;

 private:
  GpuMeter(DriverLibrary nvml, void* device) : nvml_(nvml), device_(device) {}

  DriverLibrary nvml_;
  void* device_;
};

}  // namespace vtrain::report
