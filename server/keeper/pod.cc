#include "server/keeper/pod.h"

#include <fcntl.h>

#include <iostream>

#include <CLI/CLI.hpp>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/worker_exit.h"
#include "server/keeper/keeper.h"
#include "server/launch/last_line.h"
#include "server/launch/pod_report.h"

namespace vtrain::server {
namespace {

struct PodOptions {
  int index = 0;
  int workers = 1;
  bool gpus = false;
  std::string report;
  // The container's own; /proc/vmstat counts every tenant's. Cgroups v1 have only `OOMKilled`.
  std::string memory_events = "/sys/fs/cgroup/memory.events";
  std::vector<std::string> worker_flags;
};

// What a rank says before it has a log in the run folder, and its last words.
struct Output {
  FileDescriptor file;
  std::string text;

  void CopyToPodLog() {
    constexpr size_t kPiece = 64 << 10;
    for (std::string more; !(more = file.ReadAt(text.size(), kPiece).value_or("")).empty();) {
      std::cerr << more;
      text += more;
    }
  }
};

// The last few, which would otherwise go with the pod's log. A backtrace often follows them.
std::string NcclWarnings(std::string_view output) {
  constexpr std::string_view kMark = "NCCL WARN ";
  constexpr size_t kMost = 3, kLongest = 300;
  std::vector<std::string_view> warnings;
  for (const std::string_view line : absl::StrSplit(output, '\n')) {
    const size_t mark = line.find(kMark);
    if (mark == std::string_view::npos) continue;
    if (warnings.size() == kMost) warnings.erase(warnings.begin());
    warnings.push_back(line.substr(mark + kMark.size(), kLongest));
  }
  return absl::StrJoin(warnings, " | ");
}

Command CommandOf(const PodOptions& options, int number, const FileDescriptor& output) {
  Command command{.arguments = {SiblingProgram("vt-worker"), "run", "--in-pod",
                                absl::StrCat("--rank=", options.index * options.workers + number),
                                absl::StrCat("--machine-workers=", options.workers)},
                  .output = output.number(),
                  .errors = output.number()};
  // The pod sees its own GPUs alone.
  if (options.gpus) command.arguments.push_back(absl::StrCat("--gpu=", number));
  for (const std::string& flag : options.worker_flags) command.arguments.push_back(flag);
  return command;
}

absl::StatusOr<int> Keep(const PodOptions& options) {
  Keeper keeper(options.memory_events);
  VT_ASSIGN_OR_RETURN(const FileDescriptor report,
                      FileDescriptor::Open(options.report, O_WRONLY | O_CREAT | O_TRUNC));
  std::vector<Output> outputs(options.workers);
  for (int number = 0; number < options.workers; ++number) {
    VT_ASSIGN_OR_RETURN(outputs[number].file, FileDescriptor::Anonymous());
    VT_RETURN_IF_ERROR(keeper.Start(CommandOf(options, number, outputs[number].file)));
  }
  const state::v1::ExitRecord record = keeper.AwaitExits([&] {
    for (Output& output : outputs) output.CopyToPodLog();
  });
  std::vector<GangExit::Rank> ranks;
  int code = worker_exit::kDone;
  for (const state::v1::ExitRecord::Rank& exit : record.ranks()) {
    ranks.push_back({options.index * options.workers + exit.rank(),
                     {exit.code(), exit.signal()},
                     LastLine(outputs[exit.rank()].text),
                     exit.out_of_memory(),
                     NcclWarnings(outputs[exit.rank()].text)});
    if (code == worker_exit::kDone) code = exit.signal() == 0 ? exit.code() : 128 + exit.signal();
  }
  VT_RETURN_IF_ERROR(report.Write(PodReport(ranks)));
  return code;
}

}  // namespace

int KeepPod(int argc, char** argv) {
  CLI::App app("Runs the ranks of one pod. vt-server --launcher=kubernetes starts this program.");
  PodOptions options;
  app.add_option("--index", options.index, "The pod's number in its Job")
      ->envname("JOB_COMPLETION_INDEX")
      ->required();
  app.add_option("--pod-workers", options.workers, "The ranks in each pod")
      ->check(CLI::Range(1, kMostWorkersInPod));
  app.add_flag("--gpus", options.gpus, "Give each rank a GPU");
  app.add_option("--report", options.report, "The file for how they ended")->required();
  app.add_option("--memory-events", options.memory_events, "The cgroup's count of OOM kills")
      ->capture_default_str();
  app.add_option("FLAG", options.worker_flags, "After --, more for `vt-worker run`");
  CLI11_PARSE(app, argc, argv);
  const absl::StatusOr<int> code = Keep(options);
  if (!code.ok()) std::cerr << "vt-keeper: " << code.status().message() << "\n";
  return code.value_or(worker_exit::kFailed);
}

}  // namespace vtrain::server
