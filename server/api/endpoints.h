// The coordinator's listening sockets.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>
#include <prometheus/exposer.h>

namespace vtrain::server {

template <typename Server>
struct Endpoint {
  std::unique_ptr<Server> server;
  // HOST:PORT, with the port that was chosen if 0 was asked for.
  std::string address;
};

struct RpcOptions {
  std::string address;
  std::string certificate_file, key_file;  // Both empty for no TLS.
  bool loopback_only = true;
  // A Unix socket that also serves. Workers on this machine find it again after a restart.
  std::filesystem::path local_socket;
};

absl::StatusOr<Endpoint<grpc::Server>> ListenForRpcs(const RpcOptions& options,
                                                     const std::vector<grpc::Service*>& services);

absl::StatusOr<Endpoint<prometheus::Exposer>> ListenForScrapes(
    const std::string& address, const std::weak_ptr<prometheus::Collectable>& metrics);

}  // namespace vtrain::server
