#include "worker/cache/digest.h"

#include <cstdint>
#include <memory>

#include <absl/strings/str_format.h>
#include <xxhash.h>

namespace vtrain::cache {

std::string Digest(std::initializer_list<std::string_view> pieces) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  XXH3_128bits_reset(state.get());
  for (const std::string_view piece : pieces) {
    const uint64_t size = piece.size();
    XXH3_128bits_update(state.get(), &size, sizeof(size));
    XXH3_128bits_update(state.get(), piece.data(), piece.size());
  }
  const XXH128_hash_t hash = XXH3_128bits_digest(state.get());
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

}  // namespace vtrain::cache
