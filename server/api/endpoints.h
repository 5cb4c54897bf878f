// The coordinator's two listening sockets.
#pragma once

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

// The API has no authentication, so any host but loopback is refused.
absl::StatusOr<Endpoint<grpc::Server>> ListenForRpcs(const std::string& address,
                                                     const std::vector<grpc::Service*>& services);

absl::StatusOr<Endpoint<prometheus::Exposer>> ListenForScrapes(
    const std::string& address, const std::weak_ptr<prometheus::Collectable>& metrics);

}  // namespace vtrain::server
