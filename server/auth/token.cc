#include "server/auth/token.h"

#include <absl/log/check.h>
#include <absl/strings/escaping.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

namespace vtrain::server {

std::string NewToken() {
  std::string bytes(32, '\0');
  CHECK_EQ(RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size()), 1);
  return "vt_" + absl::BytesToHexString(bytes);
}

std::string HashOf(std::string_view token) {
  std::string hash(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(hash.data()));
  return absl::BytesToHexString(hash);
}

}  // namespace vtrain::server
