#include "worker/host_address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "common/file_descriptor.h"
#include "common/status.h"

namespace vtrain::worker {
namespace {

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

absl::StatusOr<AddressList> LookUp(const std::string& host, int port, addrinfo hints) {
  addrinfo* found = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found);
  if (error != 0) return absl::UnavailableError(gai_strerror(error));
  return AddressList(found, freeaddrinfo);
}

struct Endpoint {
  std::string host;
  int port = 0;
};

Endpoint Spell(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{'0'};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), std::stoi(port.data())};
}

Endpoint LocalEndOf(int descriptor) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  getsockname(descriptor, address, &size);
  return Spell(address, size);
}

bool IsWildcard(const addrinfo& address) {
  const std::string host = Spell(address.ai_addr, address.ai_addrlen).host;
  return host == "0.0.0.0" || host == "::" || host == "::ffff:0.0.0.0";
}

}  // namespace

absl::StatusOr<BoundSocket> BindTo(const std::string& host, int port) {
  const auto found = LookUp(host, port, {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM});
  if (!found.ok()) return Invalid("'", host, "' is not an IPv4 or IPv6 address");
  const addrinfo& address = **found;
  if (IsWildcard(address)) {
    return Invalid(host, " stands for all interfaces; give the one on which the workers meet");
  }
  const int descriptor = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  // A restarted job takes its port again while the old connections linger.
  const int reuse = port != 0 ? 1 : 0;
  if (descriptor >= 0 &&
      setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof(reuse)) == 0 &&
      bind(descriptor, address.ai_addr, address.ai_addrlen) == 0) {
    return BoundSocket{descriptor, LocalEndOf(descriptor).port};
  }
  const int error = errno;
  close(descriptor);
  if (error == EADDRNOTAVAIL) return Invalid(host, " is not an address of this machine");
  return absl::UnavailableError(
      absl::StrCat("cannot listen on port ", port, " of ", host, ": ", std::strerror(error)));
}

absl::Status CheckOwnAddress(const std::string& host) {
  VT_ASSIGN_OR_RETURN(const BoundSocket bound, BindTo(host, 0));
  close(bound.descriptor);
  return absl::OkStatus();
}

absl::StatusOr<std::string> AddressOf(const std::string& name) {
  VT_ASSIGN_OR_RETURN(
      const AddressList found,
      About("cannot look up " + name, LookUp(name, 0, {.ai_socktype = SOCK_STREAM})));
  // A link-local address means nothing to another machine without an interface's name.
  for (const addrinfo* one = found.get(); one != nullptr; one = one->ai_next) {
    std::string address = Spell(one->ai_addr, one->ai_addrlen).host;
    if (!address.starts_with("fe80:")) return address;
  }
  return Invalid(name, " has only a link-local address");
}

absl::StatusOr<std::string> AddressToward(const std::string& peer) {
  VT_ASSIGN_OR_RETURN(const AddressList found,
                      LookUp(peer, 1, {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM}));
  const FileDescriptor probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "a socket");
  if (connect(probe.number(), found->ai_addr, found->ai_addrlen) != 0) {
    return absl::UnavailableError(absl::StrCat("cannot reach ", peer, ": ", std::strerror(errno)));
  }
  return LocalEndOf(probe.number()).host;
}

bool IsLoopback(const std::string& host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

}  // namespace vtrain::worker
