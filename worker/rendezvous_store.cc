#include "worker/rendezvous_store.h"

#include "common/status.h"
#include "worker/host_address.h"
#include "worker/parallel/backends.h"

namespace vtrain::worker {
namespace {

c10d::TCPStoreOptions OptionsFor(int port) {
  // NCCL connects at the first collective, so ranks wait on the store for all that rank 0 does
  // first.
  return {.port = static_cast<uint16_t>(port),
          .waitWorkers = false,
          .timeout = parallel::Membership().timeout};
}

}  // namespace

absl::StatusOr<c10::intrusive_ptr<c10d::TCPStore>> ServeStore(const std::string& host, int port) {
  // Left to itself, the store listens on every interface.
  VT_ASSIGN_OR_RETURN(const BoundSocket bound, BindTo(host, port));
  c10d::TCPStoreOptions options = OptionsFor(bound.port);
  options.isServer = true;
  options.masterListenFd = bound.descriptor;
  return c10::make_intrusive<c10d::TCPStore>(host, options);
}

c10::intrusive_ptr<c10d::TCPStore> ReachStore(const std::string& host, int port) {
  return c10::make_intrusive<c10d::TCPStore>(host, OptionsFor(port));
}

}  // namespace vtrain::worker
