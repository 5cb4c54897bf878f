// vt-server --launcher=kubernetes: its flags, and the launcher that they describe.
#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "common/stop_signals.h"
#include "server/jobs/bulletin.h"
#include "server/launch/launcher.h"

namespace vtrain::server {

struct KubernetesOptions {
  std::string job_template;
  std::string advertise;
  std::string authority_file;  // Empty if workers call without TLS.
  std::string name = "vtrain";
  int pod_workers = 1;
  std::string gpu_resource;
  int placement_seconds = 900;
  int lost_pod_seconds = 30;
  std::string api_server;  // Empty for the one that this pod's environment names.
  std::string service_account = "/var/run/secrets/kubernetes.io/serviceaccount";
};

// Waits for an API server that is away, since no job may start before the running ones are known.
// It is CANCELLED if a signal comes first.
absl::StatusOr<std::unique_ptr<Launcher>> OpenKubernetesLauncher(const KubernetesOptions& options,
                                                                 Bulletin& bulletin,
                                                                 const StopSignals& signals);

}  // namespace vtrain::server
