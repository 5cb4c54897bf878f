// vt-server: the coordinator.
#include <csignal>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>

#include "common/text.h"
#include "server/coordinator.h"

namespace vtrain::server {
namespace {

int Fail(std::string_view message) {
  std::cerr << "vt-server: " << Printable(message) << "\n";
  return 1;
}

int Main(int argc, char** argv) {
  CLI::App app(
      "The vtrain coordinator: it queues jobs, runs their workers, and serves their events.");
  app.set_version_flag("--version", VT_VERSION);
  CoordinatorOptions options;
  bool embedded = false;
  CLI::Option* state =
      app.add_option("--state", options.state_folder, "The folder for the database of jobs");
  app.add_option("--listen", options.listen, "The API's HOST:PORT, on loopback; port 0 picks one")
      ->capture_default_str();
  app.add_option("--metrics-listen", options.metrics_listen, "HOST:PORT for Prometheus's /metrics");
  app.add_option("--slots", options.slots,
                 "Workers at once; by default the GPUs, or else the cores")
      ->check(CLI::Range(1, 65536));
  app.add_option("--stop-grace-seconds", options.stop_grace_seconds,
                 "How long a stopped job may take to save")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--embedded", embedded, "Keep no state and no log, as for `vtctl run`")
      ->excludes(state);
  CLI11_PARSE(app, argc, argv);
  if (!embedded && options.state_folder.empty()) return Fail("--state is required");

  std::signal(SIGPIPE, SIG_IGN);
  absl::InitializeLog();
  absl::SetStderrThreshold(embedded ? absl::LogSeverityAtLeast::kError
                                    : absl::LogSeverityAtLeast::kInfo);
  const absl::Status status = RunCoordinator(options);
  return status.ok() ? 0 : Fail(status.message());
}

}  // namespace
}  // namespace vtrain::server

int main(int argc, char** argv) try {
  return vtrain::server::Main(argc, argv);
} catch (const std::exception& error) {
  return vtrain::server::Fail(error.what());
}
