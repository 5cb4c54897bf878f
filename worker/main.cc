// vt-worker: one rank of a training job. A coordinator, srun or torchrun starts it.
#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/cleanup/cleanup.h>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log.h>
#include <absl/strings/str_replace.h>

#include "common/local_socket.h"
#include "common/path_roots.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "common/usable_cores.h"
#include "common/worker_exit.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/estimate.h"
#include "worker/export_command.h"
#include "worker/failure.h"
#include "worker/kernels/tuning.h"
#include "worker/preflight.h"
#include "worker/process_setup.h"
#include "worker/rank.h"
#include "worker/reconstruct/command.h"
#include "worker/report/rank_status.h"
#include "worker/sample/command.h"
#include "worker/standalone/train_command.h"

namespace vtrain::worker {
namespace {

// With `estimate`, a success is answered with a binary MemoryEstimate.
absl::Status Check(const std::string& estimate) {
  v1::JobSpec spec;
  if (!spec.ParseFromIstream(&std::cin)) return Invalid("the input is not a binary JobSpec");
  VT_ASSIGN_OR_RETURN(spec, spec::Resolve(spec));
  if (estimate.empty()) {
    VT_RETURN_IF_ERROR(About("output", checkpoint::RunFolder(spec.output()).CheckIdle()));
    return Preflight(spec).status();
  }
  VT_ASSIGN_OR_RETURN(spec, Preflight(spec));
  // Gloo greets on standard output.
  const FileDescriptor answer(dup(STDOUT_FILENO), "standard output");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const absl::Cleanup restore = [&] {
    std::cout.flush();
    dup2(answer.number(), STDOUT_FILENO);
  };
  VT_ASSIGN_OR_RETURN(const v1::MemoryEstimate memory, EstimateMemory(spec, estimate == "trial"));
  return answer.Write(memory.SerializeAsString());
}

// Gives the program that started this one the outcome of a short command.
[[noreturn]] void Answer(const absl::Status& status) {
  std::cout << status.message() << std::flush;
  // Unregistering LibTorch's operators would add a tenth of a second to each submission.
  std::_Exit(status.ok() ? worker_exit::kDone : worker_exit::kBadJob);
}

// The same for one that has answered on standard output.
[[noreturn]] void Conclude(const absl::Status& status, const char* memory_advice) {
  const std::string message =
      absl::StrReplaceAll(status.message(), {{worker_exit::kMemoryAdvice, memory_advice}});
  if (!status.ok()) std::cerr << Printable(message) << "\n";
  std::cout.flush();
  std::_Exit(status.ok() ? worker_exit::kDone : worker_exit::kFailed);
}

// Call it once the journal is open, which lies outside the roots.
void Confine(PathRoots roots) {
  if (roots.empty()) return;
  roots.read_only.push_back(PathRoots{{checkpoint::HubCache()}}.For("").writable.front());
  ConfineProcess(roots);
}

[[noreturn]] void Run(report::LinkOptions coordinator, const RankOptions& options,
                      const PathRoots& roots) {
  coordinator.worker.set_rank(options.rank);
  coordinator.token = Environment(kWorkerTokenVariable);
  // Training moves standard error to the run folder. The launcher reads the last line of this one.
  const FileDescriptor last_words(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0), "standard error");
  report::CoordinatorLink link(std::move(coordinator));
  Confine(roots);
  Rank rank(options, link);
  const absl::Status status = Guarded([&] { return rank.Join(link); });
  report::Enter(v1::ACTIVITY_EXITING);
  if (!status.ok() && !absl::IsCancelled(status)) {
    LOG(ERROR) << status.message();
    last_words.Write(Printable(status.message()) + "\n").IgnoreError();
    link.ReportFailure(status.message());
  }
  link.Flush();
  // Tearing down a process group can hang when a peer is gone, and all files are already closed.
  std::_Exit(ExitCodeOf(status, report::CurrentStatus().timed_steps() > 0));
}

struct RunCommand {
  report::LinkOptions link;
  RankOptions options;
  int attempt = 0, threads = 0, gpu = -1;
  bool in_pod = false;
  const CLI::Option* machine_workers = nullptr;

  CLI::App* AddTo(CLI::App& app) {
    CLI::App* run = app.add_subcommand("run", "Train as one rank of a coordinator's job");
    run->add_option("--coordinator", link.address, "The address of vt-server")->required();
    run->add_option("--job", *link.worker.mutable_job_id(), "The job's id")->required();
    run->add_option("--attempt", attempt, "The attempt's number")->required();
    run->add_option("--rank", options.rank, "This worker's number, from 0")->required();
    run->add_option("--workers", options.workers, "The number of workers")->required();
    machine_workers = run->add_option("--machine-workers", options.machine_workers,
                                      "Those on this machine, or all")
                          ->check(CLI::PositiveNumber);
    run->add_option("--host", options.host, "This machine's IP address, on which the workers meet")
        ->capture_default_str();
    run->add_option("--threads", threads, "Compute threads; by default, an even share of the cores")
        ->check(CLI::PositiveNumber);
    run->add_option("--gpu", gpu, "The CUDA device; without it, the CPU")
        ->check(CLI::Range(0, 127));
    run->add_option("--journal", link.journal, "A file for events that are not yet delivered");
    run->add_flag("--in-pod", in_pod, "End at once, unsaved, if the attempt has been given up");
    return run;
  }

  [[noreturn]] void Start(const PathRoots& roots) {
    CatchSignals();
    if (machine_workers->empty()) options.machine_workers = std::max(1, options.workers);
    kernels::TuneForTraining(threads > 0 ? threads
                                         : std::max(1, UsableCores() / options.machine_workers));
    if (gpu >= 0) options.device = {at::kCUDA, static_cast<at::DeviceIndex>(gpu)};
    link.worker.set_attempt(attempt);
    link.on_disowned = in_pod ? report::DieAtOnce : StopForGood;
    Run(link, options, roots);
  }
};

struct TrainCommand {
  std::string spec_file;
  std::vector<std::string> overrides;

  CLI::App* AddTo(CLI::App& app) {
    CLI::App* train = app.add_subcommand("train", "Train as srun's or torchrun's task, or alone");
    train->add_option("JOB", spec_file, "The job's spec, as YAML or JSON")->required();
    train->add_option("--set", overrides, "KEY=VALUE, in place of the spec's")
        ->allow_extra_args(false);
    return train;
  }
};

int Main(int argc, char** argv) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CLI::App app(
      "One rank of a vtrain job. vt-server, srun or torchrun starts it; elsewhere, use vtctl.");
  app.set_version_flag("--version", VT_VERSION);
  app.require_subcommand(1);
  const CLI::App* devices = app.add_subcommand("devices", "Print the number of usable GPUs");
  CLI::App* check = app.add_subcommand("check", "Check the binary JobSpec on standard input");
  std::string estimate;
  check->add_option("--estimate", estimate)->check(CLI::IsMember({"state", "trial"}));
  CLI::App* exporting = app.add_subcommand("export", "Turn a checkpoint into a model folder");
  ExportRequest exported;
  exporting->add_option("CHECKPOINT", exported.checkpoint)->required();
  exporting->add_option("FOLDER", exported.folder)->required();
  exporting->add_option("--weights", exported.weights)->check(CLI::IsMember({"", "live", "ema"}));
  exporting->add_option("--latent-clips", exported.latent_clips)->check(CLI::NonNegativeNumber);
  exporting->add_option("--lora-format", exported.lora_formats)->allow_extra_args(false);
  const CLI::App* sampling = app.add_subcommand("sample", "Serve vtctl sample");
  const CLI::App* reconstructing = app.add_subcommand("reconstruct", "Serve vtctl reconstruct");
  TrainCommand training;
  const CLI::App* train = training.AddTo(app);
  RunCommand running;
  CLI::App* run = running.AddTo(app);
  PathRoots roots;
  for (CLI::App* command : {check, run}) {
    command->add_option("--root", roots.writable, "A folder to which the job is confined");
    command->add_option("--read-root", roots.read_only, "Another, which it may only read");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    const int code = app.exit(error);
    // A batch script must not try a mistyped command again.
    return code != 0 && train->parsed() ? worker_exit::kBadJob : code;
  }

  checkpoint::OnDownloadProgress(
      [](const std::string& line) { std::cerr << Printable(line) + "\n"; });
  if (train->parsed()) standalone::Train(training.spec_file, training.overrides);
  if (check->parsed()) {
    Confine(roots);
    Answer(Guarded([&] { return Check(estimate); }));
  }
  if (exporting->parsed()) Answer(Guarded([&] { return Export(exported); }));
  if (reconstructing->parsed()) Conclude(Guarded(reconstruct::Serve), "lower --tile or --chunk");
  if (sampling->parsed()) Conclude(Guarded(sample::Serve), "lower --frames, --height or --width");
  if (devices->parsed()) {
    std::cout << (at::hasCUDA() ? at::getNumGPUs() : 0) << "\n";
    return worker_exit::kDone;
  }
  running.Start(roots);
}

}  // namespace
}  // namespace vtrain::worker

int main(int argc, char** argv) { return vtrain::worker::Main(argc, argv); }
