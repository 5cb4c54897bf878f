#pragma once

#include <optional>
#include <string>

#include <absl/status/status.h>

#include "common/path_roots.h"
#include "common/rpc.h"
#include "server/kubernetes_options.h"

namespace vtrain::server {

struct CoordinatorOptions {
  std::string state_folder;  // Empty to keep no state, and to end the jobs with the coordinator.
  std::string listen = kDefaultServerAddress;
  std::string metrics_listen;  // Empty for no metrics endpoint.
  int slots = 0;               // 0 for the machine's default.
  int min_slots = 0;
  int stop_grace_seconds = 600;
  int max_queued_jobs = 1000;
  int max_user_priority = 0;
  std::string certificate_file, key_file, token_file;
  bool insecure = false;
  PathRoots roots;
  std::optional<KubernetesOptions> kubernetes;  // Without it, workers run on this machine.
};

// Prints the addresses on standard output, and serves until SIGTERM or SIGINT. Running jobs then
// save and return to the queue; SIGQUIT or a second SIGINT leaves them to the next coordinator.
// Under Kubernetes, every signal does.
// Call it before any thread is started.
absl::Status RunCoordinator(const CoordinatorOptions& options);

}  // namespace vtrain::server
