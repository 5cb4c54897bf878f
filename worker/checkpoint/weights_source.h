// Reads weights from wherever a user names them. docs/weights.md lists the forms.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// `source`: a file of weights, a folder with one (diffusers', transformers' or timm's, in shards or
// not, or else its only weights file), or either as hf://owner/repo[@rev][/path]. Nested dicts are
// flattened with dots. The tensors map their files, and need not be contiguous.
absl::StatusOr<NamedTensors> ReadWeights(const std::string& source,
                                         const std::function<bool()>& cancelled);

// The local files that ReadWeights maps, downloaded if need be, in the order of their names.
absl::StatusOr<std::vector<std::filesystem::path>> WeightFiles(
    const std::string& source, const std::function<bool()>& cancelled);

// The tensors under `entry`, a dotted prefix, with the prefix cut. Levels named `module` or
// `_orig_mod`, which PyTorch's wrappers add, are dropped after it. An empty entry is everything. An
// unknown one is an error that lists those there are.
absl::StatusOr<NamedTensors> SelectEntry(const NamedTensors& all, const std::string& entry);

}  // namespace vtrain::checkpoint
