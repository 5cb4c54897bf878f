#include "worker/report/gpu_meter.h"

#include <array>
#include <cstdint>
#include <string>

#include <absl/strings/escaping.h>

#include "common/status.h"

namespace vtrain::report {

absl::StatusOr<std::string> GpuUuid(int cuda_device) {
  const DriverLibrary cuda = DriverLibrary::Cuda();
  int device = 0;
  std::array<char, 16> bytes{};
  if (!cuda.Try("cuInit", 0U) || !cuda.Try("cuDeviceGet", &device, cuda_device) ||
      !cuda.Try("cuDeviceGetUuid_v2", bytes.data(), device)) {
    return Refused("the driver does not give the UUID of CUDA device ", cuda_device);
  }
  std::string uuid = absl::BytesToHexString({bytes.data(), bytes.size()});
  for (const int dash : {8, 13, 18, 23}) uuid.insert(dash, "-");
  return uuid;
}

absl::StatusOr<GpuMeter> GpuMeter::Open(int cuda_device) {
  VT_ASSIGN_OR_RETURN(const std::string uuid, GpuUuid(cuda_device));
  const DriverLibrary nvml = DriverLibrary::Nvml();
  if (const int code = nvml.Call("nvmlInit_v2"); code != DriverLibrary::kSuccess) {
    return Refused("NVML cannot start (error ", code, "); see what nvidia-smi says");
  }
  for (const char* kind : {"GPU-", "MIG-"}) {
    if (void* device = nullptr;
        nvml.Try("nvmlDeviceGetHandleByUUID", (kind + uuid).c_str(), &device)) {
      return GpuMeter(nvml, device);
    }
  }
  return Refused("NVML knows no GPU with the UUID ", uuid);
}

v1::GpuReading GpuMeter::Read() const {
  constexpr unsigned kTextBytes = 96;
  constexpr int kDieSensor = 0;
  v1::GpuReading gpu;
  std::array<char, kTextBytes> text{};
  if (nvml_.Try("nvmlDeviceGetUUID", device_, text.data(), kTextBytes)) gpu.set_uuid(text.data());
  if (nvml_.Try("nvmlDeviceGetName", device_, text.data(), kTextBytes)) gpu.set_model(text.data());
  if (std::array<uint64_t, 3> total_free_used{};
      nvml_.Try("nvmlDeviceGetMemoryInfo", device_, total_free_used.data())) {
    gpu.set_memory_total_bytes(static_cast<double>(total_free_used[0]));
    gpu.set_memory_used_bytes(static_cast<double>(total_free_used[2]));
  }
  if (std::array<unsigned, 2> percent{};
      nvml_.Try("nvmlDeviceGetUtilizationRates", device_, percent.data())) {
    gpu.set_utilization(percent[0] / 100.0);
  }
  if (unsigned milliwatts = 0; nvml_.Try("nvmlDeviceGetPowerUsage", device_, &milliwatts)) {
    gpu.set_power_watts(milliwatts / 1000.0);
  }
  if (unsigned celsius = 0; nvml_.Try("nvmlDeviceGetTemperature", device_, kDieSensor, &celsius)) {
    gpu.set_temperature_celsius(celsius);
  }
  return gpu;
}

}  // namespace vtrain::report
