// vt-worker: one rank of a training job. The coordinator starts it.
#include <cstdlib>
#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log.h>
#include <absl/strings/match.h>

#include "common/status.h"
#include "common/worker_exit.h"
#include "worker/checkpoint/run_folder.h"
#include "worker/export_command.h"
#include "worker/preflight.h"
#include "worker/process_setup.h"
#include "worker/rank.h"

namespace vtrain::worker {
namespace {

// Tensor code throws. This keeps the cause and leaves the stack trace to the log.
template <typename Work>
absl::Status Guarded(const Work& work) {
  std::string cause;
  try {
    return work();
  } catch (const c10::Error& error) {
    LOG(ERROR) << error.what();
    cause = error.what_without_backtrace();
  } catch (const std::exception& error) {
    cause = error.what();
  }
  cause = cause.substr(0, cause.find('\n'));
  for (const char* sign : {"out of memory", "can't allocate memory", "bad_alloc"}) {
    if (!absl::StrContains(cause, sign)) continue;
    return absl::ResourceExhaustedError("out of memory; lower data.batch_size or data.clip: " +
                                        cause);
  }
  return absl::InternalError(cause);
}

absl::Status Check() {
  v1::JobSpec spec;
  if (!spec.ParseFromIstream(&std::cin)) return Invalid("the input is not a binary JobSpec");
  VT_RETURN_IF_ERROR(About("output", checkpoint::RunFolder(spec.output()).CheckIdle()));
  return Preflight(spec).status();
}

// Gives the program that started this one the outcome of a short command.
int Answer(const absl::Status& status) {
  std::cout << status.message();
  return status.ok() ? worker_exit::kDone : worker_exit::kBadJob;
}

[[noreturn]] void Run(const std::string& coordinator, const v1::WorkerId& id,
                      const RankOptions& options) {
  report::CoordinatorLink link(coordinator, id);
  Rank rank(options, link);
  const absl::Status status = Guarded([&] { return rank.Run(); });
  int code = status.ok() ? worker_exit::kDone : worker_exit::kStopped;
  if (!status.ok() && !absl::IsCancelled(status)) {
    LOG(ERROR) << status.message();
    link.ReportFailure(status.message());
    code = absl::IsInvalidArgument(status) ? worker_exit::kBadJob : worker_exit::kFailed;
  }
  link.Flush();
  // Tearing down a process group can hang when a peer is gone, and all files are already closed.
  std::_Exit(code);
}

int Main(int argc, char** argv) {
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);
  CLI::App app("One rank of a vtrain job. vt-server starts this program; use vtctl to run a job.");
  app.set_version_flag("--version", VT_VERSION);
  app.require_subcommand(1);
  const CLI::App* devices = app.add_subcommand("devices", "Print the number of usable GPUs");
  const CLI::App* check = app.add_subcommand("check", "Check the binary JobSpec on standard input");
  CLI::App* exporting = app.add_subcommand("export", "Turn a checkpoint into a model folder");
  ExportRequest exported;
  exporting->add_option("CHECKPOINT", exported.checkpoint)->required();
  exporting->add_option("FOLDER", exported.folder)->required();
  exporting->add_option("--weights", exported.weights)->check(CLI::IsMember({"", "live", "ema"}));
  CLI::App* run = app.add_subcommand("run", "Train as one rank of a job");
  std::string coordinator, job;
  int attempt = 0, threads = 1, gpu = -1;
  RankOptions options;
  run->add_option("--coordinator", coordinator, "The address of vt-server")->required();
  run->add_option("--job", job, "The job's id")->required();
  run->add_option("--attempt", attempt, "The attempt's number")->required();
  run->add_option("--rank", options.rank, "This worker's number, from 0")->required();
  run->add_option("--workers", options.workers, "The number of workers")->required();
  run->add_option("--threads", threads, "Compute threads")->check(CLI::PositiveNumber);
  run->add_option("--gpu", gpu, "The CUDA device; without it, the CPU")->check(CLI::Range(0, 127));
  CLI11_PARSE(app, argc, argv);

  if (check->parsed()) return Answer(Guarded(Check));
  if (exporting->parsed()) return Answer(Guarded([&] { return Export(exported); }));
  if (devices->parsed()) {
    std::cout << (at::hasCUDA() ? at::getNumGPUs() : 0) << "\n";
    return worker_exit::kDone;
  }
  CatchSignals();
  TuneForTraining(threads);
  if (gpu >= 0) options.device = {at::kCUDA, static_cast<at::DeviceIndex>(gpu)};
  v1::WorkerId id;
  id.set_job_id(job);
  id.set_attempt(attempt);
  id.set_rank(options.rank);
  Run(coordinator, id, options);
}

}  // namespace
}  // namespace vtrain::worker

int main(int argc, char** argv) { return vtrain::worker::Main(argc, argv); }
