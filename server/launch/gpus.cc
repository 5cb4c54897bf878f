#include "server/launch/gpus.h"

#include <algorithm>
#include <array>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/driver_library.h"
#include "common/status.h"

namespace vtrain::server {
namespace {

Gpu Describe(const DriverLibrary& nvml, unsigned index) {
  constexpr unsigned kTextBytes = 96;
  std::array<char, kTextBytes> uuid{}, model{};
  std::array<uint64_t, 3> total_free_used{};
  void* device = nullptr;
  if (!nvml.Try("nvmlDeviceGetHandleByIndex_v2", index, &device) ||
      !nvml.Try("nvmlDeviceGetUUID", device, uuid.data(), kTextBytes)) {
    return {};
  }
  // Both are only shown, and some GPUs have no memory of their own.
  nvml.Call("nvmlDeviceGetName", device, model.data(), kTextBytes);
  nvml.Call("nvmlDeviceGetMemoryInfo", device, total_free_used.data());
  return {uuid.data(), model.data(), static_cast<int64_t>(total_free_used[0])};
}

std::optional<Gpu> Named(const std::vector<Gpu>& all, std::string_view entry) {
  if (size_t index = 0; absl::SimpleAtoi(entry, &index)) {
    return index < all.size() ? std::optional(all[index]) : std::nullopt;
  }
  if (entry.starts_with("MIG-")) return Gpu{std::string(entry), "MIG instance"};
  const auto matches = [&](const Gpu& gpu) { return gpu.uuid.starts_with(entry); };
  if (!entry.starts_with("GPU-") || std::ranges::count_if(all, matches) != 1) return std::nullopt;
  return *std::ranges::find_if(all, matches);
}

}  // namespace

absl::StatusOr<std::vector<Gpu>> FindGpus() {
  std::vector<Gpu> gpus;
  const DriverLibrary nvml = DriverLibrary::Nvml();
  int code = nvml.Call("nvmlInit_v2");
  if (code == DriverLibrary::kDriverNotLoaded) return gpus;
  unsigned count = 0;
  if (code == DriverLibrary::kSuccess) code = nvml.Call("nvmlDeviceGetCount_v2", &count);
  if (code != DriverLibrary::kSuccess) {
    return Refused("NVML cannot list the GPUs (error ", code, "); see what nvidia-smi says, or ",
                   "set CUDA_VISIBLE_DEVICES empty to train on the CPU");
  }
  for (unsigned index = 0; index < count; ++index) gpus.push_back(Describe(nvml, index));
  nvml.Call("nvmlShutdown");
  return gpus;
}

std::vector<Gpu> VisibleGpus(const std::vector<Gpu>& all, std::string_view visible) {
  std::vector<Gpu> gpus;
  for (const std::string_view entry : absl::StrSplit(visible, ',')) {
    const std::optional<Gpu> gpu = Named(all, absl::StripAsciiWhitespace(entry));
    if (!gpu) break;
    if (std::ranges::count(gpus, gpu->uuid, &Gpu::uuid) == 0) gpus.push_back(*gpu);
  }
  return gpus;
}

}  // namespace vtrain::server
