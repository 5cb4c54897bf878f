// The few functions of libnvidia-ml that the coordinator calls, for a machine with four GPUs.
#include <cstdint>
#include <cstdio>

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

int nvmlDeviceGetUUID(const char* device, char* text, unsigned size) {
  return std::snprintf(text, size, "GPU-%c", *device) < 0 ? 1 : 0;
}

int nvmlDeviceGetName(const char* /*device*/, char* text, unsigned size) {
  return std::snprintf(text, size, "Imaginary") < 0 ? 1 : 0;
}

int nvmlDeviceGetMemoryInfo(const char* /*device*/, uint64_t* total_free_used) {
  total_free_used[0] = uint64_t{80} << 30;
  return 0;
}
}
#pragma GCC visibility pop
