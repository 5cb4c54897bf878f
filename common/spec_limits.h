#pragma once

#include <cstddef>

namespace vtrain::spec {

// Of a file, of what its aliases expand to, and of the message.
inline constexpr size_t kMaxBytes = 1 << 20;
inline constexpr int kMaxDepth = 32;
inline constexpr size_t kMaxNameBytes = 1000;

inline constexpr const char* kTooLarge = "the spec is too large; the limit is 1 MiB";
inline constexpr const char* kTooDeep = "the spec is too deeply nested; the limit is 32 levels";

}  // namespace vtrain::spec
