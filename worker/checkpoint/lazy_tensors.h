// Writing more tensors than fit in memory.
#pragma once

#include <filesystem>
#include <functional>
#include <string>

#include <absl/status/statusor.h>
#include <nlohmann/json.hpp>

#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// Tensors that are made one at a time, when it is their turn to be written.
struct LazyTensors {
  // Their shapes, and the types in which they are stored.
  NamedTensors like;
  std::function<absl::StatusOr<at::Tensor>(const std::string& name)> make;
};

// As WriteSafetensors and WritePretrained.
absl::Status WriteLazily(const LazyTensors& tensors, WritableFile& file);
absl::Status WritePretrainedLazily(FileSystem& files, const std::filesystem::path& folder,
                                   const nlohmann::json& config, const LazyTensors& weights);

// Where both have a name, the lazy tensor counts.
inline LazyTensors Joined(const LazyTensors& lazy, const NamedTensors& ready) {
  LazyTensors all{lazy.like, [lazy, ready](const std::string& name) {
                    return lazy.like.contains(name) ? lazy.make(name) : ready.at(name);
                  }};
  all.like.insert(ready.begin(), ready.end());
  return all;
}

}  // namespace vtrain::checkpoint
