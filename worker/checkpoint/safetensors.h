// The safetensors format: an 8-byte header length, a JSON header, then the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "common/file_system.h"

namespace vtrain::checkpoint {

using NamedTensors = std::map<std::string, at::Tensor>;

// Writes tensors from any device, one at a time, and syncs.
absl::Status WriteSafetensors(const NamedTensors& tensors, WritableFile& file);

// CPU tensors that map the file.
absl::StatusOr<NamedTensors> ReadSafetensors(const std::filesystem::path& path);

}  // namespace vtrain::checkpoint
