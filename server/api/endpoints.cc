#include "server/api/endpoints.h"

#include <arpa/inet.h>

#include <limits>
#include <utility>

#include <absl/log/globals.h>
#include <absl/strings/numbers.h>
#include <grpcpp/health_check_service_interface.h>

#include "common/status.h"

namespace vtrain::server {
namespace {

struct HostAndPort {
  std::string host;
  uint32_t port = 0;
};

absl::StatusOr<HostAndPort> Split(const std::string& address) {
  const size_t colon = address.rfind(':');
  HostAndPort parts{address.substr(0, colon)};
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &parts.port) ||
      parts.port > std::numeric_limits<uint16_t>::max()) {
    return Invalid("'", address, "' is not of the form HOST:PORT");
  }
  if (parts.host == "localhost") parts.host = "127.0.0.1";
  if (parts.host.empty()) parts.host = "0.0.0.0";
  return parts;
}

bool IsLoopback(const std::string& host) {
  in_addr ip{};
  return host == "[::1]" ||
         (inet_pton(AF_INET, host.c_str(), &ip) == 1 && ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET);
}

absl::Status CannotListen(const std::string& address) {
  return Refused("cannot listen on ", address, "; is another program using that port?");
}

}  // namespace

absl::StatusOr<Endpoint<grpc::Server>> ListenForRpcs(const std::string& address,
                                                     const std::vector<grpc::Service*>& services) {
  VT_ASSIGN_OR_RETURN(const HostAndPort parts, Split(address));
  if (!IsLoopback(parts.host)) {
    return Invalid(address, " is not a loopback address, and the API has no authentication; ",
                   "listen on 127.0.0.1 and reach it through an SSH tunnel");
  }
  grpc::EnableDefaultHealthCheckService(true);
  grpc::ServerBuilder builder;
  // gRPC would otherwise let a second server share the port and take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  builder.AddListeningPort(absl::StrCat(parts.host, ":", parts.port),
                           grpc::InsecureServerCredentials(), &port);
  for (grpc::Service* service : services) builder.RegisterService(service);
  // gRPC would log its own, longer account of a port that is taken.
  const absl::LogSeverityAtLeast level = absl::MinLogLevel();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  absl::SetMinLogLevel(level);
  if (server == nullptr) return CannotListen(address);
  return Endpoint<grpc::Server>{std::move(server), absl::StrCat(parts.host, ":", port)};
}

absl::StatusOr<Endpoint<prometheus::Exposer>> ListenForScrapes(
    const std::string& address, const std::weak_ptr<prometheus::Collectable>& metrics) {
  VT_ASSIGN_OR_RETURN(const HostAndPort parts, Split(address));
  try {
    auto exposer = std::make_unique<prometheus::Exposer>(absl::StrCat(parts.host, ":", parts.port));
    exposer->RegisterCollectable(metrics);
    const int port = exposer->GetListeningPorts().front();
    return Endpoint<prometheus::Exposer>{std::move(exposer), absl::StrCat(parts.host, ":", port)};
  } catch (const std::exception&) {
    return CannotListen(address);
  }
}

}  // namespace vtrain::server
