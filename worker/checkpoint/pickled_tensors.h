// Finds the tensors in a parsed pickle that torch.save wrote.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "worker/checkpoint/pickle.h"
#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

// What a persistent id says of the bytes that tensors view.
struct StorageId {
  // Nothing if the id is no storage's.
  static std::optional<StorageId> Of(const PickleValue& id);

  std::string_view key;
  std::optional<at::ScalarType> type;  // Nothing if vtrain does not know it.
  int64_t first_element = 0;           // Not zero in the views that PyTorch 0.3 could save.
};

// A storage's bytes, at an address that is a multiple of `alignment`.
using StorageReader =
    std::function<absl::StatusOr<at::Tensor>(std::string_view key, size_t alignment)>;

// Names are the keys and indices that lead to each tensor, joined by dots. All that is no dict,
// list, tuple or dense tensor is passed over.
absl::StatusOr<NamedTensors> CollectTensors(const PickleValue& root, const StorageReader& storage);

}  // namespace vtrain::checkpoint
