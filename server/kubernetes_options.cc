#include "server/kubernetes_options.h"

#include <algorithm>

#include <absl/log/log.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/text.h"
#include "server/launch/kubernetes/kubernetes_launcher.h"

namespace vtrain::server {
namespace {

using kubernetes::Json;

absl::StatusOr<std::string> ApiServer(const KubernetesOptions& options) {
  if (options.api_server.starts_with("https://")) return options.api_server;
  if (!options.api_server.empty()) return Invalid("--api-server: must start with https://");
  std::string host = Environment("KUBERNETES_SERVICE_HOST");
  if (host.empty()) return Invalid("--api-server is required, since this is not a pod");
  if (absl::StrContains(host, ':')) host = "[" + host + "]";
  return absl::StrCat("https://", host, ":", Environment("KUBERNETES_SERVICE_PORT"));
}

absl::StatusOr<Json> ReadTemplate(const KubernetesOptions& options) {
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(options.job_template));
  Json job = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  VT_RETURN_IF_ERROR(kubernetes::CheckTemplate(job, options.gpu_resource));
  return job;
}

bool IsLabelValue(const std::string& text) {
  constexpr size_t kLongest = 63;
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("._-", c); };
  return !text.empty() && text.size() <= kLongest && std::ranges::all_of(text, allowed) &&
         absl::ascii_isalnum(text.front()) && absl::ascii_isalnum(text.back());
}

absl::StatusOr<kubernetes::KubernetesLauncherOptions> Resolve(const KubernetesOptions& options) {
  if (!IsLabelValue(options.name)) {
    return Invalid("--name: must be 1 to 63 letters and digits, with . _ or - between them");
  }
  kubernetes::KubernetesLauncherOptions resolved{
      .credentials = options.service_account,
      .blueprint = {.coordinator_name = options.name,
                    .coordinator_address = options.advertise,
                    .pod_workers = options.pod_workers,
                    .gpu_resource = options.gpu_resource},
      .patience = {std::chrono::seconds(options.placement_seconds),
                   std::chrono::seconds(options.lost_pod_seconds)}};
  VT_ASSIGN_OR_RETURN(resolved.blueprint.job_template,
                      About("--job-template", ReadTemplate(options)));
  if (!options.authority_file.empty()) {
    VT_ASSIGN_OR_RETURN(resolved.blueprint.authority,
                        About("--tls-ca", ReadFile(options.authority_file)));
    // Every worker gets a copy.
    if (!absl::StrContains(resolved.blueprint.authority, "BEGIN CERTIFICATE") ||
        absl::StrContains(resolved.blueprint.authority, "PRIVATE KEY")) {
      return Invalid("--tls-ca: ", options.authority_file,
                     " must hold PEM certificates, and no key");
    }
  }
  VT_ASSIGN_OR_RETURN(resolved.api_server, ApiServer(options));
  VT_ASSIGN_OR_RETURN(resolved.name_space,
                      About("--service-account", ReadFile(resolved.credentials / "namespace")));
  absl::StripAsciiWhitespace(&resolved.name_space);
  return resolved;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Launcher>> OpenKubernetesLauncher(const KubernetesOptions& options,
                                                                 Bulletin& bulletin,
                                                                 const StopSignals& signals) {
  VT_ASSIGN_OR_RETURN(kubernetes::KubernetesLauncherOptions resolved, Resolve(options));
  resolved.relay = [&bulletin](const Gang& gang, Launcher::Signal signal) {
    if (signal == Launcher::Signal::kSave) bulletin.OrderSave(gang.job_id, gang.attempt);
    if (signal != Launcher::Signal::kSave) bulletin.OrderStop(gang.job_id, gang.attempt);
    if (signal == Launcher::Signal::kKill) bulletin.OrderKill(gang.job_id, gang.attempt);
  };
  do {
    auto launcher = kubernetes::KubernetesLauncher::Open(resolved);
    if (!absl::IsUnavailable(launcher.status())) return launcher;
    LOG_EVERY_N_SEC(WARNING, 10) << "waiting: " << launcher.status().message();
  } while (signals.Wait(std::chrono::milliseconds(999)) == 0);
  return absl::CancelledError("stopped before the Kubernetes API server answered");
}

}  // namespace vtrain::server
