// The key-value store through which c10d's backends exchange their addresses.
#pragma once

#include <string>

#include <absl/status/statusor.h>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

namespace vtrain::worker {

// Listens on `host` alone. Port 0 picks a free one.
absl::StatusOr<c10::intrusive_ptr<c10d::TCPStore>> ServeStore(const std::string& host, int port);

// Keeps trying for hours, and then throws.
c10::intrusive_ptr<c10d::TCPStore> ReachStore(const std::string& host, int port);

}  // namespace vtrain::worker
