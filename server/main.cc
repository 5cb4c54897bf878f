// vt-server: the coordinator.
#include <csignal>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"
#include "server/auth/token_file.h"
#include "server/coordinator.h"
#include "server/launch/pod_report.h"

namespace vtrain::server {
namespace {

int Fail(std::string_view message) {
  std::cerr << "vt-server: " << Printable(message) << "\n";
  return 1;
}

void AddServingOptions(CLI::App& app, CoordinatorOptions& options) {
  app.add_option("--listen", options.listen, "The API's HOST:PORT; port 0 picks one")
      ->capture_default_str();
  app.add_option("--metrics-listen", options.metrics_listen, "HOST:PORT for Prometheus's /metrics");
  CLI::Option* slots = app.add_option("--slots", options.slots,
                                      "Workers at once; by default the GPUs, or else the cores")
                           ->check(CLI::Range(1, 65536));
  app.add_option("--min-slots", options.min_slots, "Make do with fewer GPUs, down to this many")
      ->check(CLI::Range(1, 65536))
      ->needs(slots);
  app.add_option("--stop-grace-seconds", options.stop_grace_seconds,
                 "How long a stopped job may go on without saving")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_option("--max-queued-jobs", options.max_queued_jobs, "For each user, queued or paused")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
}

void AddSecurityOptions(CLI::App& app, CoordinatorOptions& options) {
  CLI::Option* certificate =
      app.add_option("--tls-cert", options.certificate_file, "The certificate chain, in PEM form");
  certificate->needs(
      app.add_option("--tls-key", options.key_file, "Its private key")->needs(certificate));
  CLI::Option* tokens = app.add_option("--tokens", options.token_file,
                                       "Who may call; `vt-server token add` writes this file");
  app.add_option("--max-user-priority", options.max_user_priority, "Only admins may set more")
      ->check(CLI::Range(0, 100))
      ->needs(tokens)
      ->capture_default_str();
  CLI::Option* root =
      app.add_option("--root", options.roots.writable,
                     "A folder that jobs may read and write; {user} stands for their owner")
          ->allow_extra_args(false);
  app.add_option("--read-root", options.roots.read_only, "A folder that jobs may only read")
      ->allow_extra_args(false)
      ->needs(root);
  app.add_flag("--insecure", options.insecure, "Listen beyond loopback without TLS or tokens");
}

struct LauncherFlags {
  std::string launcher = "local";
  KubernetesOptions pods;
  CLI::App* group = nullptr;

  void AddTo(CLI::App& app) {
    app.add_option("--launcher", launcher, "Where workers run")
        ->check(CLI::IsMember({"local", "kubernetes"}))
        ->capture_default_str();
    group = app.add_option_group("Kubernetes", "With --launcher=kubernetes");
    group->option_defaults()->always_capture_default();
    group->add_option("--job-template", pods.job_template, "A Job in JSON form, for each attempt");
    group->add_option("--advertise", pods.advertise, "The HOST:PORT at which pods reach --listen");
    group->add_option("--tls-ca", pods.authority_file, "What pods trust; by default --tls-cert");
    group->add_option("--name", pods.name, "Tells its Jobs from another coordinator's");
    group->add_option("--pod-workers", pods.pod_workers, "The most workers in a pod")
        ->check(CLI::Range(1, kMostWorkersInPod));
    group->add_option("--gpu-resource", pods.gpu_resource,
                      "Such as nvidia.com/gpu; else CPUs train");
    group->add_option("--placement-seconds", pods.placement_seconds, "Until all pods must run")
        ->check(CLI::PositiveNumber);
    group->add_option("--lost-pod-seconds", pods.lost_pod_seconds, "Until a killed pod is given up")
        ->check(CLI::PositiveNumber);
    group->add_option("--api-server", pods.api_server, "Its URL; by default, this pod's");
    group->add_option("--service-account", pods.service_account,
                      "A folder with token, ca.crt and namespace");
  }

  absl::Status ApplyTo(CoordinatorOptions& options) const {
    if (launcher == "local") {
      for (const CLI::Option* flag : group->get_options()) {
        if (!flag->empty()) return Invalid(flag->get_name(), " needs --launcher=kubernetes");
      }
      return absl::OkStatus();
    }
    if (options.state_folder.empty() || options.slots == 0 || pods.job_template.empty() ||
        pods.advertise.empty()) {
      return Invalid(
          "--launcher=kubernetes needs --state, --slots, --job-template and --advertise");
    }
    if (options.min_slots > 0) return Invalid("--min-slots needs --launcher=local");
    if (!pods.authority_file.empty() && options.certificate_file.empty()) {
      return Invalid("--tls-ca needs --tls-cert");
    }
    options.kubernetes = pods;
    if (pods.authority_file.empty()) options.kubernetes->authority_file = options.certificate_file;
    return absl::OkStatus();
  }
};

struct TokenCommand {
  std::string file, user, role = "user";
  CLI::App *add = nullptr, *revoke = nullptr;

  CLI::App* AddTo(CLI::App& app) {
    CLI::App* token = app.add_subcommand("token", "Edit a token file; no restart is needed");
    token->require_subcommand(1);
    add = token->add_subcommand("add", "Make a token, print it, and store its hash");
    revoke = token->add_subcommand("revoke", "Remove all of a user's tokens");
    for (CLI::App* command : {add, revoke}) {
      command->add_option("USER", user, "The user's name")->required();
      command->add_option("--tokens", file, "The token file")->required();
    }
    add->add_option("--role", role, "viewer, user or admin")->capture_default_str();
    return token;
  }

  absl::Status Run() const {
    if (revoke->parsed()) return RevokeTokens(file, user);
    VT_ASSIGN_OR_RETURN(const v1::Role parsed, ParseRole(role));
    VT_ASSIGN_OR_RETURN(const std::string token, AddToken(file, {user, parsed}));
    std::cout << token << "\n";
    return absl::OkStatus();
  }
};

int Main(int argc, char** argv) {
  KeepOpenSslAtExit();
  CLI::App app(
      "The vtrain coordinator: it queues jobs, runs their workers, and serves their events.");
  app.set_version_flag("--version", VT_VERSION);
  CoordinatorOptions options;
  bool embedded = false;
  CLI::Option* state =
      app.add_option("--state", options.state_folder, "The folder for the database of jobs");
  app.add_flag("--embedded", embedded, "Keep no state and no log, as for `vtctl run`")
      ->excludes(state);
  AddServingOptions(app, options);
  AddSecurityOptions(app, options);
  LauncherFlags launcher;
  launcher.AddTo(app);
  TokenCommand tokens;
  const CLI::App* token = tokens.AddTo(app);
  CLI11_PARSE(app, argc, argv);
  if (!token->parsed() && !embedded && options.state_folder.empty()) {
    return Fail("--state is required");
  }
  if (const absl::Status status = launcher.ApplyTo(options); !status.ok()) {
    return Fail(status.message());
  }

  std::signal(SIGPIPE, SIG_IGN);
  absl::InitializeLog();
  absl::SetStderrThreshold(embedded ? absl::LogSeverityAtLeast::kError
                                    : absl::LogSeverityAtLeast::kInfo);
  const absl::Status status = token->parsed() ? tokens.Run() : RunCoordinator(options);
  return status.ok() ? 0 : Fail(status.message());
}

}  // namespace
}  // namespace vtrain::server

int main(int argc, char** argv) try {
  return vtrain::server::Main(argc, argv);
} catch (const std::exception& error) {
  return vtrain::server::Fail(error.what());
}
