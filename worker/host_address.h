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

}  // namespace vtrain::worker
