#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace vtrain::cache {

inline constexpr size_t kDigestSize = 32;

// XXH3-128 of the pieces, each after its length as 8 bytes, in hexadecimal.
std::string Digest(std::initializer_list<std::string_view> pieces);

}  // namespace vtrain::cache
