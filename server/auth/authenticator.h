#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include <absl/status/statusor.h>
#include <grpcpp/server_context.h>

#include "server/auth/token_file.h"

namespace vtrain::server {

// The token of the `authorization: Bearer` header, or "".
std::string BearerToken(const grpc::ServerContext& context);

// Says who made a call. A change to the token file counts from the next call on. Thread-safe.
class Authenticator {
 public:
  // Without a file, every caller is an admin, and has the name that it gives.
  explicit Authenticator(std::filesystem::path token_file) : file_(std::move(token_file)) {}

  // PERMISSION_DENIED if the caller's role is below `needed`.
  absl::StatusOr<Caller> Identify(const grpc::ServerContext& context, v1::Role needed);

 private:
  absl::StatusOr<Caller> OwnerOf(const std::string& token);

  std::filesystem::path file_;
  std::mutex mutex_;
  std::tuple<uint64_t, int64_t, int64_t, int64_t> version_;  // Of the file that was read.
  absl::StatusOr<std::map<std::string, Caller>> callers_;
};

}  // namespace vtrain::server
