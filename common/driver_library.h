#pragma once

#include <dlfcn.h>

namespace vtrain {

// One of the C libraries that come with NVIDIA's driver, and so cannot be linked. It stays loaded.
class DriverLibrary {
 public:
  // NVML's return codes. CUDA's success is the same.
  static constexpr int kSuccess = 0;
  static constexpr int kDriverNotLoaded = 9;
  static constexpr int kFunctionNotFound = 13;

  static DriverLibrary Nvml() { return DriverLibrary("libnvidia-ml.so.1"); }
  static DriverLibrary Cuda() { return DriverLibrary("libcuda.so.1"); }

  template <typename... Arguments>
  int Call(const char* name, Arguments... arguments) const {
    if (handle_ == nullptr) return kDriverNotLoaded;
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function == nullptr ? kFunctionNotFound : function(arguments...);
  }

  template <typename... Arguments>
  bool Try(const char* name, Arguments... arguments) const {
    return Call(name, arguments...) == kSuccess;
  }

 private:
  explicit DriverLibrary(const char* file) : handle_(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {}

  void* handle_;
};

}  // namespace vtrain
