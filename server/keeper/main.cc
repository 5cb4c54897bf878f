// vt-keeper: the parent of one attempt's workers on one machine. It ends the rest when one fails,
// and records how each ended, so that none of this depends on a coordinator being there.
#include <fcntl.h>

#include <iostream>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/version_flag.h"
#include "server/keeper/keeper.h"
#include "server/keeper/pod.h"
#include "server/launch/gang_folder.h"

namespace vtrain::server {
namespace {

constexpr auto kGraceAlone = std::chrono::minutes(10);

absl::Status Write(const std::filesystem::path& path, std::string_view contents) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_WRONLY | O_CREAT));
  return file.Write(contents);
}

absl::Status StartRanks(Keeper& keeper, const GangFolder& folder) {
  VT_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(folder.plan()));
  state::v1::GangPlan plan;
  if (!plan.ParseFromString(bytes)) return Damaged(folder.plan().string(), " is damaged");
  for (int number = 0; const state::v1::GangPlan::Process& rank : plan.ranks()) {
    VT_ASSIGN_OR_RETURN(
        const FileDescriptor output,
        FileDescriptor::Open(folder.output(number++), O_WRONLY | O_CREAT | O_APPEND));
    VT_RETURN_IF_ERROR(
        keeper.Start({.arguments = {rank.arguments().begin(), rank.arguments().end()},
                      .environment = {rank.environment().begin(), rank.environment().end()},
                      .input = STDIN_FILENO,
                      .output = output.number(),
                      .errors = output.number()}));
  }
  return absl::OkStatus();
}

absl::Status KeepGang(const GangFolder& folder) {
  Keeper keeper("/proc/vmstat");
  VT_RETURN_IF_ERROR(Write(folder.group(), absl::StrCat(getpid(), "\n")));
  const bool detached = getsid(0) == getpid();
  const pid_t parent = getppid();
  VT_RETURN_IF_ERROR(StartRanks(keeper, folder));
  const state::v1::ExitRecord record = keeper.AwaitExits([&] {
    // The coordinator of a `vtctl run` has no successor that would end a frozen rank.
    if (!detached && getppid() != parent) keeper.KillAfter(kGraceAlone);
  });
  return Write(folder.exits(), record.SerializeAsString());
}

}  // namespace
}  // namespace vtrain::server

int main(int argc, char** argv) {
  if (vtrain::AnswerVersionFlag(argc, argv, VT_VERSION)) return 0;
  if (argc > 1 && argv[1] == std::string_view("pod")) {
    return vtrain::server::KeepPod(argc - 1, argv + 1);
  }
  if (argc != 2 || !std::filesystem::exists(vtrain::server::GangFolder{argv[1]}.plan())) {
    std::cerr << "vt-keeper: vt-server starts this program; use vtctl to run a job\n";
    return 2;
  }
  const absl::Status status = vtrain::server::KeepGang({argv[1]});
  if (!status.ok()) std::cerr << status.message() << "\n";
  // Whatever the ranks left behind goes with this process.
  kill(-getpid(), SIGKILL);
  return 1;
}
