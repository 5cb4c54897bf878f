#include "server/coordinator.h"

#include <iostream>
#include <memory>
#include <utility>

#include <absl/log/log.h>

#include "common/status.h"
#include "common/stop_signals.h"
#include "common/text.h"
#include "server/api/endpoints.h"
#include "server/api/job_service.h"
#include "server/api/worker_service.h"
#include "server/jobs/supervisor.h"
#include "server/launch/local_launcher.h"

namespace vtrain::server {
namespace {

constexpr auto kReconcileInterval = std::chrono::milliseconds(50);

void SuperviseUntilStopped(Supervisor& supervisor, const StopSignals& signals) {
  for (bool draining = false; !draining || !supervisor.idle();) {
    const int signal = signals.Wait(kReconcileInterval);
    // Not a second SIGTERM: a dying parent sends one for each of its threads.
    if (signal == SIGQUIT || (signal == SIGINT && draining)) return;
    if (signal != 0 && !std::exchange(draining, true)) {
      LOG_IF(INFO, !supervisor.idle()) << "stopping once the running jobs have saved";
      supervisor.Drain();
    }
    const absl::Status status = supervisor.Reconcile(std::chrono::steady_clock::now());
    LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 10) << status.message();
  }
}

}  // namespace

absl::Status RunCoordinator(const CoordinatorOptions& options) {
  const StopSignals signals;
  const std::filesystem::path worker = SiblingProgram("vt-worker");
  VT_ASSIGN_OR_RETURN(const Machine machine, InspectMachine(worker, options.slots));
  VT_ASSIGN_OR_RETURN(const auto jobs, JobTable::Open(options.state_folder));
  const auto metrics = std::make_shared<ServiceMetrics>(*jobs, machine.slots);
  Endpoint<prometheus::Exposer> scrapes;
  if (!options.metrics_listen.empty()) {
    VT_ASSIGN_OR_RETURN(
        scrapes, About("--metrics-listen", ListenForScrapes(options.metrics_listen, metrics)));
  }
  const Admission admission(*jobs, worker, machine.slots);
  JobService job_service(*jobs, admission, *metrics);
  WorkerService worker_service(*jobs, *metrics);
  VT_ASSIGN_OR_RETURN(
      const auto rpcs,
      About("--listen", ListenForRpcs(options.listen, {&job_service, &worker_service})));

  std::cout << "listening on " << rpcs.address << " with "
            << Counted(machine.slots, machine.has_gpus ? "GPU slot" : "CPU slot") << "\n";
  if (scrapes.server != nullptr)
    std::cout << "metrics at http://" << scrapes.address << "/metrics\n";
  std::cout.flush();
  {
    LocalLauncher launcher(worker, rpcs.address, machine);
    Supervisor supervisor(*jobs, launcher,
                          {machine.slots, std::chrono::seconds(options.stop_grace_seconds)});
    SuperviseUntilStopped(supervisor, signals);
  }
  // Watchers get a moment to read the last events.
  rpcs.server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(300));
  return absl::OkStatus();
}

}  // namespace vtrain::server
