#include "worker/standalone/train_command.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include <ATen/Context.h>
#include <absl/log/log.h>

#include "common/spec_loader.h"
#include "common/status.h"
#include "common/usable_cores.h"
#include "common/worker_environment.h"
#include "common/worker_exit.h"
#include "worker/failure.h"
#include "worker/kernels/tuning.h"
#include "worker/process_setup.h"
#include "worker/rank.h"
#include "worker/report/rank_status.h"
#include "worker/standalone/console.h"
#include "worker/standalone/launch.h"
#include "worker/standalone/meeting.h"
#include "worker/standalone/mutual_watch.h"

namespace vtrain::standalone {
namespace {

// Call it before any thread starts.
void SetDefaultVariables(const Launch& launch) {
  for (const auto& [name, value] : WorkerDefaults(launch.on_one_machine())) {
    setenv(name, value, /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  }
}

int ThreadsFor(const v1::JobSpec& spec, const Launch& launch) {
  if (spec.resources().threads() > 0) return spec.resources().threads();
  return launch.threads > 0 ? launch.threads : std::max(1, UsableCores() / launch.machine_workers);
}

absl::StatusOr<at::Device> DeviceFor(const Launch& launch) {
  if (!at::hasCUDA()) return at::Device(at::kCPU);
  VT_ASSIGN_OR_RETURN(const int gpu, ChooseGpu(launch, static_cast<int>(at::getNumGPUs())));
  return at::Device(at::kCUDA, static_cast<at::DeviceIndex>(gpu));
}

class Process {
 public:
  [[noreturn]] void Run(const std::string& spec_file, const std::vector<std::string>& overrides) {
    absl::Status status = worker::Guarded([&] { return Prepare(spec_file, overrides); });
    if (!status.ok()) {
      // All ranks find the same fault, and one voice for each machine is enough.
      if (launch_.local_rank == 0) console_.Complain(std::string(status.message()));
      std::_Exit(worker::ExitCodeOf(status, /*has_trained=*/false));
    }
    const absl::StatusOr<Meeting> meeting =
        Meet(launch_, std::chrono::seconds(spec_.recovery().start_seconds()));
    if (!meeting.ok()) Leave(VerdictOn(meeting.status()));
    options_.host = meeting->host;
    worker::Rank rank(options_, console_);
    status = worker::Guarded([&] {
      watch_.emplace(*meeting->store, launch_, spec_.recovery(), console_,
                     [this](const Verdict& verdict) { Leave(verdict); });
      if (options_.device.is_cuda()) {
        VT_RETURN_IF_ERROR(CompareGpus(*meeting->store, launch_, options_.device.index()));
      }
      return rank.Run(meeting->store, spec_);
    });
    report::Enter(v1::ACTIVITY_EXITING);
    // Tearing down a process group can hang when a peer is gone, and all files are already closed.
    if (status.ok()) std::_Exit(worker_exit::kDone);
    if (watch_) watch_->Conclude(VerdictOn(status));
    Leave(VerdictOn(status));
  }

 private:
  absl::Status Prepare(const std::string& spec_file, const std::vector<std::string>& overrides) {
    VT_ASSIGN_OR_RETURN(launch_, ReadLaunch(Environment));
    SetDefaultVariables(launch_);
    VT_ASSIGN_OR_RETURN(loaded_, spec::Load(spec_file, overrides));
    const absl::StatusOr<v1::JobSpec> fitted = FitToLaunch(loaded_.spec, launch_);
    if (!fitted.ok()) return loaded_.Locate(fitted.status());
    spec_ = *fitted;
    options_ = {launch_.rank, launch_.workers, launch_.machine_workers};
    VT_ASSIGN_OR_RETURN(options_.device, DeviceFor(launch_));
    kernels::TuneForTraining(ThreadsFor(spec_, launch_));
    return absl::OkStatus();
  }

  Verdict VerdictOn(const absl::Status& status) const {
    const int code = worker::ExitCodeOf(status, report::CurrentStatus().timed_steps() > 0);
    std::string message(
        (absl::IsInvalidArgument(status) ? loaded_.Locate(status) : status).message());
    if (code == worker_exit::kStopped) {
      message += "; the same command resumes";
    } else if (code == worker_exit::kFailed && launch_.workers > 1) {
      message = absl::StrCat("worker ", launch_.rank, " failed: ", message);
    }
    return {code, launch_.rank, message};
  }

  [[noreturn]] void Leave(const Verdict& verdict) {
    const std::scoped_lock only_once(leaving_);
    const bool own_failure =
        verdict.rank == launch_.rank && verdict.exit_code != worker_exit::kStopped;
    LOG(INFO) << verdict.message;
    if (launch_.rank == 0 || own_failure) console_.Complain(verdict.message);
    std::_Exit(verdict.exit_code);
  }

  Console console_;
  Launch launch_;
  spec::LoadedSpec loaded_;
  v1::JobSpec spec_;
  worker::RankOptions options_;
  std::optional<MutualWatch> watch_;
  std::mutex leaving_;
};

}  // namespace

void Train(const std::string& spec_file, const std::vector<std::string>& overrides) {
  worker::CatchSignals();
  Process().Run(spec_file, overrides);
}

}  // namespace vtrain::standalone
