#include "server/api/endpoints.h"

#include <limits>
#include <utility>

#include <absl/log/globals.h>
#include <absl/strings/numbers.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <openssl/ssl.h>

#include "common/file_descriptor.h"
#include "common/local_socket.h"
#include "common/rpc.h"
#include "common/status.h"
#include "grpc/health/v1/health.pb.h"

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

absl::Status CannotListen(const std::string& address) {
  return Refused("cannot listen on ", address, "; is another program using that port?");
}

// gRPC would only say that it cannot listen.
absl::Status CheckKeyPair(const RpcOptions& options) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> tls(SSL_CTX_new(TLS_server_method()),
                                                              &SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(tls.get(), [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(tls.get(), options.certificate_file.c_str()) != 1) {
    return Invalid(options.certificate_file, " is not a certificate in PEM form");
  }
  if (SSL_CTX_use_PrivateKey_file(tls.get(), options.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(tls.get()) != 1) {
    return Invalid(options.key_file, " is not that certificate's key, in PEM form and unencrypted");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> Credentials(const RpcOptions& options) {
  if (options.certificate_file.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  auto& pair = tls.pem_key_cert_pairs.emplace_back();
  VT_ASSIGN_OR_RETURN(pair.cert_chain, ReadFile(options.certificate_file));
  VT_ASSIGN_OR_RETURN(pair.private_key, ReadFile(options.key_file));
  VT_RETURN_IF_ERROR(CheckKeyPair(options));
  return grpc::SslServerCredentials(tls);
}

void SetLimits(grpc::ServerBuilder& builder) {
  // gRPC would otherwise let a second server share the port and take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(4 << 20);
  // Frees the streams of clients that have vanished, and lets clients ask the same of us.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  // Its bookkeeping costs time on every message, and nothing serves it.
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  // With fewer, each burst of calls starts and ends threads.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 64);
}

}  // namespace

absl::StatusOr<Endpoint<grpc::Server>> ListenForRpcs(const RpcOptions& options,
                                                     const std::vector<grpc::Service*>& services) {
  const std::string& address = options.address;
  VT_ASSIGN_OR_RETURN(const HostAndPort parts, About("--listen", Split(address)));
  if (options.loopback_only && !IsLoopbackAddress(parts.host + ":0")) {
    return Invalid("--listen: ", address, " is not a loopback address, so it needs --tls-cert, ",
                   "--tls-key and --tokens, or else --insecure");
  }
  VT_ASSIGN_OR_RETURN(const auto credentials, Credentials(options));
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  SetLimits(builder);
  int port = 0;
  builder.AddListeningPort(absl::StrCat(parts.host, ":", parts.port), credentials, &port);
  builder.AddListeningPort(LocalSocketAddress(options.local_socket),
                           grpc::InsecureServerCredentials());
  for (grpc::Service* service : services) builder.RegisterService(service);
  // gRPC would log its own, longer account of a port that is taken.
  const absl::LogSeverityAtLeast level = absl::MinLogLevel();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  absl::SetMinLogLevel(level);
  if (server == nullptr) return About("--listen", CannotListen(address));
  for (const char* name : {"vtrain.v1.JobService", "vtrain.v1.WorkerService"}) {
    server->GetHealthCheckService()->SetServingStatus(name, true);
  }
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
