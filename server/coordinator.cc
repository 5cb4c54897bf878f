#include "server/coordinator.h"

#include <malloc.h>
#include <sys/resource.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/log/log.h>
#include <absl/time/clock.h>

#include "common/file_system.h"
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

namespace fs = std::filesystem;

constexpr auto kReconcileInterval = std::chrono::milliseconds(20);

absl::Status CheckRootsExist(const PathRoots& all) {
  for (const auto* roots : {&all.writable, &all.read_only}) {
    for (const std::string& root : *roots) {
      const size_t user = root.find("{user}");
      const fs::path fixed =
          user == std::string::npos ? fs::path(root) : fs::path(root.substr(0, user)).parent_path();
      if (!IsFolder(fs::absolute(fixed.empty() ? "." : fixed))) {
        return Invalid("the root ", fixed.string(), " is not a folder");
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckSecurity(const CoordinatorOptions& options) {
  // Pods may have volumes that the coordinator has not.
  if (!options.kubernetes) VT_RETURN_IF_ERROR(CheckRootsExist(options.roots));
  if (options.token_file.empty()) return absl::OkStatus();
  if (options.roots.empty()) {
    return Invalid("--tokens needs --root, or users could have jobs read and write whatever ",
                   "the server can; `--root /` allows that");
  }
  return About("--tokens", ReadTokenFile(options.token_file).status());
}

// Each watcher is a connection, and the usual soft limit is 1024.
void AllowManyFiles() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 65536));
  setrlimit(RLIMIT_NOFILE, &files);
}

// After a reboot the driver may not be loaded yet, and GPU jobs must not resume on the CPU.
absl::Status CheckGpusRemain(const Machine& machine, const fs::path& folder) {
  const fs::path mark = folder / "had-gpus";
  if (!machine.gpus.empty()) return FileSystem().WriteFile(mark, "");
  if (!Exists(mark)) return absl::OkStatus();
  return Refused("no GPU was found, but this server had some; see what nvidia-smi says, or remove ",
                 mark.string(), " to train on the CPU");
}

// Where workers run, and the programs that check a job beforehand.
struct Site {
  Machine machine;
  std::unique_ptr<Launcher> launcher;
  fs::path worker, data_program;
};

absl::StatusOr<Site> OpenThisMachine(const CoordinatorOptions& options, const fs::path& folder,
                                     const fs::path& socket) {
  Site site{.worker = SiblingProgram("vt-worker"), .data_program = SiblingProgram("vt-data")};
  VT_ASSIGN_OR_RETURN(site.machine, InspectMachine(site.worker, options.slots, options.min_slots));
  VT_RETURN_IF_ERROR(CheckGpusRemain(site.machine, folder));
  VT_ASSIGN_OR_RETURN(site.launcher, LocalLauncher::Open({site.worker, SiblingProgram("vt-keeper"),
                                                          folder / "gangs", socket, site.machine,
                                                          !options.state_folder.empty()}));
  return site;
}

absl::StatusOr<Site> OpenCluster(const CoordinatorOptions& options, Bulletin& bulletin,
                                 const StopSignals& signals) {
  Site site{.machine = {.slots = options.slots}};
  if (const std::string& resource = options.kubernetes->gpu_resource; !resource.empty()) {
    site.machine.gpus.assign(options.slots, {.model = resource});
  }
  VT_ASSIGN_OR_RETURN(site.launcher,
                      OpenKubernetesLauncher(*options.kubernetes, bulletin, signals));
  const absl::Status sees_files = CheckRootsExist(options.roots);
  const auto checker = [&](const char* name, const char* what) {
    if (sees_files.ok() && Exists(SiblingProgram(name))) return SiblingProgram(name);
    LOG(INFO) << "a job's " << what << " is checked only when its workers start, since "
              << (sees_files.ok() ? absl::StrCat(name, " is not installed") : sees_files.message())
              << " here";
    return fs::path();
  };
  site.worker = checker("vt-worker", "model");
  site.data_program = checker("vt-data", "data");
  return site;
}

// Without `drains`, a signal leaves the jobs running.
absl::Status SuperviseUntilStopped(Supervisor& supervisor, const JobStore& store,
                                   const StopSignals& signals, bool drains) {
  for (bool draining = false; !draining || !supervisor.idle();) {
    const int signal = signals.Wait(kReconcileInterval);
    // Not a second SIGTERM: a dying parent sends one for each of its threads.
    if (signal == SIGQUIT || (signal == SIGINT && draining) || (signal != 0 && !drains)) break;
    if (signal != 0 && !std::exchange(draining, true)) {
      LOG_IF(INFO, !supervisor.idle()) << "stopping once the running jobs have saved";
      supervisor.Drain();
    }
    const absl::Status status = supervisor.Reconcile(absl::Now());
    VT_RETURN_IF_ERROR(About("stopping, because the database cannot be written", store.broken()));
    LOG_IF_EVERY_N_SEC(ERROR, !status.ok(), 10) << status.message();
  }
  return absl::OkStatus();
}

void Announce(const std::string& rpcs, const std::string& scrapes, const Machine& machine) {
  std::cout << "listening on " << rpcs << " with "
            << Counted(machine.slots, machine.gpus.empty() ? "CPU slot" : "GPU slot") << "\n";
  if (!scrapes.empty()) std::cout << "metrics at http://" << scrapes << "/metrics\n";
  std::cout.flush();
}

absl::Status Serve(const CoordinatorOptions& options, const fs::path& folder) {
  const StopSignals signals;
  const bool lasting = !options.state_folder.empty();
  const fs::path socket = folder / "workers.socket";
  // Its lock comes first: a second coordinator must not touch the first one's gangs.
  VT_ASSIGN_OR_RETURN(auto store, JobStore::Open(folder, lasting));
  VT_ASSIGN_OR_RETURN(const auto jobs, JobTable::Open(std::move(store), options.max_queued_jobs));
  Bulletin bulletin;
  VT_ASSIGN_OR_RETURN(const Site site, options.kubernetes
                                           ? OpenCluster(options, bulletin, signals)
                                           : OpenThisMachine(options, folder, socket));
  const auto& [machine, launcher, worker, data_program] = site;
  Supervisor supervisor(
      *jobs, *launcher, bulletin,
      {machine.slots, absl::Seconds(options.stop_grace_seconds), options.roots, data_program});
  const auto metrics = std::make_shared<ServiceMetrics>(*jobs, bulletin, machine.slots);
  Endpoint<prometheus::Exposer> scrapes;
  if (!options.metrics_listen.empty()) {
    VT_ASSIGN_OR_RETURN(
        scrapes, About("--metrics-listen", ListenForScrapes(options.metrics_listen, metrics)));
  }
  Admission admission(
      *jobs, {worker, data_program, machine.slots, options.roots, options.max_user_priority});
  Authenticator authenticator(options.token_file);
  JobService job_service({*jobs, admission, bulletin, authenticator, *metrics, supervisor.usage(),
                          machine, options.roots, VT_VERSION});
  WorkerService worker_service(*jobs, bulletin, *metrics);
  const bool guarded = !options.certificate_file.empty() && !options.token_file.empty();
  VT_ASSIGN_OR_RETURN(const auto rpcs,
                      ListenForRpcs({options.listen, options.certificate_file, options.key_file,
                                     !guarded && !options.insecure, socket},
                                    {&job_service, &worker_service}));
  Announce(rpcs.address, scrapes.address, machine);

  // A pod gets SIGTERM at each upgrade and each drain of its node, which is no reason to stop jobs.
  const absl::Status status =
      SuperviseUntilStopped(supervisor, jobs->store(), signals, !options.kubernetes);
  for (const Gang& gang : launcher->Running()) {
    if (!lasting) launcher->Send(gang.job_id, Launcher::Signal::kKill);
  }
  // Watchers get a moment to read the last events.
  rpcs.server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(300));
  return status;
}

}  // namespace

absl::Status RunCoordinator(const CoordinatorOptions& options) {
  VT_RETURN_IF_ERROR(CheckSecurity(options));
  AllowManyFiles();
  // Each call has a thread, and each of glibc's many arenas would keep its own largest burst.
  mallopt(M_ARENA_MAX, 4);
  if (!options.state_folder.empty()) {
    const fs::path folder = fs::absolute(options.state_folder);
    const bool is_new = !Exists(folder);
    VT_RETURN_IF_ERROR(FileSystem().EnsureFolder(folder));
    if (is_new) fs::permissions(folder, fs::perms::owner_all);
    return Serve(options, folder);
  }
  std::error_code no_such_folder;
  const fs::path temporary = fs::temp_directory_path(no_such_folder);
  std::string folder = fs::absolute((no_such_folder ? "/tmp" : temporary) / "vtrain-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) {
    const int error = errno;
    return absl::ErrnoToStatus(error, "cannot create " + folder);
  }
  const absl::Cleanup tidy = [&] { FileSystem().RemoveAll(folder).IgnoreError(); };
  return Serve(options, folder);
}

}  // namespace vtrain::server
