// The one address of this machine on which a rank listens. The rendezvous store and Gloo have no
// authentication, so they never listen on all interfaces.
#pragma once

#include <string>

#include <absl/status/statusor.h>

namespace vtrain::worker {

inline constexpr const char* kLoopback = "127.0.0.1";

struct BoundSocket {
  int descriptor;  // The caller owns it.
  int port;
};

// `host` is a numeric IPv4 or IPv6 address. Port 0 picks a free one.
absl::StatusOr<BoundSocket> BindTo(const std::string& host, int port);

// Refuses names, wildcards and other machines' addresses.
absl::Status CheckOwnAddress(const std::string& host);

// The numeric address of a name.
absl::StatusOr<std::string> AddressOf(const std::string& name);

// This machine's address on the route to a numeric one. Nothing is sent.
absl::StatusOr<std::string> AddressToward(const std::string& peer);

// True for "localhost" and for numeric loopback addresses. No name is looked up.
bool IsLoopback(const std::string& host);

}  // namespace vtrain::worker
