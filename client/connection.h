// How a client reaches a coordinator, and says who it is.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <grpcpp/grpcpp.h>

namespace vtrain::client {

// As the shell has it, or else the password database.
std::string LoginName();

struct ConnectionOptions {
  std::string address;  // HOST:PORT
  // Verifies the server against the system's roots.
  bool tls = false;
  // Verifies it against this PEM file instead. It implies `tls`.
  std::filesystem::path ca_file;
  std::string token;
  // Lets the token leave this machine without TLS.
  bool allow_token_in_clear = false;
  // Who the caller is, to a server without tokens.
  std::string user = LoginName();
  // For each call but a submission or a stream, which take as long as they take.
  std::chrono::milliseconds call_timeout = std::chrono::seconds(20);
};

// A channel, and the headers that go with each call on it. Thread-safe.
class Connection {
 public:
  // Checks the options. The server is not contacted until the first call.
  static absl::StatusOr<Connection> Open(ConnectionOptions options);

  const ConnectionOptions& options() const { return options_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  void AddHeaders(grpc::ClientContext& context) const;
  // Rewrites gRPC's own failures to name the cause and the way out. What may pass by itself is
  // UNAVAILABLE.
  absl::Status Explain(const grpc::Status& status) const;

 private:
  Connection(ConnectionOptions options, std::shared_ptr<grpc::Channel> channel);
  absl::Status ExplainUnreachable(std::string_view detail) const;

  ConnectionOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace vtrain::client
