// The two formats of torch.save: a zip archive, and before PyTorch 1.6 a stream. Nothing that a
// file names is ever run.
#pragma once

#include <string_view>

#include <absl/status/statusor.h>

#include "worker/checkpoint/mapped_file.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// Whether the bytes start as a zip archive or a pickle does.
bool MayBeTorchFile(std::string_view bytes);

// CPU tensors, named as CollectTensors does. They map the file unless it compresses or misaligns
// them, and may share storage and have any strides.
absl::StatusOr<NamedTensors> ReadTorchFile(const MappedFile& file);

}  // namespace vtrain::checkpoint
