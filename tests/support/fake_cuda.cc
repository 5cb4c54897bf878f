// The functions of libcuda by which a worker learns which of fake_nvml.cc's GPUs it has.
// CUDA_VISIBLE_DEVICES must list them as the coordinator does: GPU-d,GPU-b.
#include <cstdlib>
#include <cstring>

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) { return 0; }

int cuDeviceGet(int* device, int ordinal) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const size_t letter = ordinal * std::strlen("GPU-a,") + std::strlen("GPU-");
  if (visible == nullptr || letter >= std::strlen(visible)) return 1;
  *device = visible[letter] - 'a';
  return 0;
}

int cuDeviceGetUuid_v2(char* bytes, int device) {
  std::memset(bytes, 0x11 * (0xa + device), 16);
  return 0;
}
}
#pragma GCC visibility pop
