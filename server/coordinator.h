#pragma once

#include <string>

#include <absl/status/status.h>

#include "common/rpc.h"

namespace vtrain::server {

struct CoordinatorOptions {
  std::string state_folder;  // Empty to keep the state in memory.
  std::string listen = kDefaultServerAddress;
  std::string metrics_listen;  // Empty for no metrics endpoint.
  int slots = 0;               // 0 for the machine's default.
  int stop_grace_seconds = 600;
};

// Prints the addresses on standard output, and serves until SIGTERM or SIGINT. Running jobs then
// save and return to the queue; SIGQUIT or a second SIGINT kills them instead. Call it before any
// thread is started.
absl::Status RunCoordinator(const CoordinatorOptions& options);

}  // namespace vtrain::server
