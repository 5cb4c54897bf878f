#pragma once

// For files that hold several models, each under a prefix of its names.

#include <string>

#include "worker/checkpoint/safetensors.h"

namespace vtrain::checkpoint {

inline bool AnyUnder(const NamedTensors& tensors, const std::string& prefix) {
  const auto first = tensors.lower_bound(prefix);
  return first != tensors.end() && first->first.starts_with(prefix);
}

// Removes those under the prefix, and returns them without it.
template <typename Named>
Named TakeUnder(Named& all, const std::string& prefix) {
  Named taken;
  for (auto it = all.lower_bound(prefix); it != all.end() && it->first.starts_with(prefix);) {
    taken[it->first.substr(prefix.size())] = it->second;
    it = all.erase(it);
  }
  return taken;
}

inline void PutUnder(NamedTensors& all, const std::string& prefix, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) all[prefix + name] = tensor;
}

}  // namespace vtrain::checkpoint
