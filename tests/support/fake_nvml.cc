// The few functions of libnvidia-ml that vtrain calls, for a machine with four GPUs. Each reads
// differently, and the last cannot measure its power.
#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <string>

namespace {

constexpr int kNotSupported = 3;
constexpr int kNotFound = 6;

unsigned NumberFromOne(const char* device) { return *device - 'a' + 1; }

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlShutdown() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 4;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const char** device) {
  *device = &"abcd"[index];
  return 0;
}

// It takes the full form, of which these GPUs otherwise show only the first digit.
int nvmlDeviceGetHandleByUUID(const char* uuid, const char** device) {
  for (*device = "abcd"; **device != '\0'; ++*device) {
    std::string own = "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    std::ranges::replace(own, 'x', **device);
    if (own == uuid) return 0;
  }
  return kNotFound;
}

int nvmlDeviceGetUUID(const char* device, char* text, unsigned size) {
  return std::snprintf(text, size, "GPU-%c", *device) < 0 ? 1 : 0;
}

int nvmlDeviceGetName(const char* /*device*/, char* text, unsigned size) {
  return std::snprintf(text, size, "Imaginary") < 0 ? 1 : 0;
}

int nvmlDeviceGetMemoryInfo(const char* device, uint64_t* total_free_used) {
  total_free_used[0] = uint64_t{80} << 30;
  total_free_used[2] = uint64_t{NumberFromOne(device)} << 30;
  total_free_used[1] = total_free_used[0] - total_free_used[2];
  return 0;
}

int nvmlDeviceGetUtilizationRates(const char* device, unsigned* kernels_and_memory) {
  kernels_and_memory[0] = 20 * NumberFromOne(device);
  kernels_and_memory[1] = 1;
  return 0;
}

int nvmlDeviceGetPowerUsage(const char* device, unsigned* milliwatts) {
  if (*device == 'd') return kNotSupported;
  *milliwatts = 100'000 * NumberFromOne(device);
  return 0;
}

int nvmlDeviceGetTemperature(const char* device, int /*sensor*/, unsigned* celsius) {
  *celsius = 60 + NumberFromOne(device);
  return 0;
}
}
#pragma GCC visibility pop
