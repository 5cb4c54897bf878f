// The operator's list of who may call: a line `HASH USER ROLE` for each token.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_service.pb.h"

namespace vtrain::server {

struct Caller {
  std::string user;
  v1::Role role = v1::ROLE_UNSPECIFIED;
};

// "viewer", "user", "admin".
std::string RoleName(v1::Role role);
absl::StatusOr<v1::Role> ParseRole(const std::string& name);

// `text` with whatever could not stand in a folder's name or a label replaced.
std::string AsUserName(std::string_view text);

// By the token's hash.
absl::StatusOr<std::map<std::string, Caller>> ReadTokenFile(const std::filesystem::path& file);
// Returns the new token, of which the file keeps only the hash.
absl::StatusOr<std::string> AddToken(const std::filesystem::path& file, const Caller& caller);
// Removes all of the user's tokens.
absl::Status RevokeTokens(const std::filesystem::path& file, const std::string& user);

}  // namespace vtrain::server
