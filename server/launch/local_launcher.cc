#include "server/launch/local_launcher.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

#include "common/event_journal.h"
#include "common/file_system.h"
#include "common/local_socket.h"
#include "common/status.h"
#include "common/text.h"
#include "common/worker_environment.h"
#include "server/launch/last_line.h"

namespace vtrain::server {
namespace {

namespace fs = std::filesystem;

int NumberOf(Launcher::Signal signal) {
  if (signal == Launcher::Signal::kSave) return SIGUSR1;
  return signal == Launcher::Signal::kKill ? SIGKILL : SIGTERM;
}

std::string LastLineOf(const fs::path& output) { return LastLine(ReadFile(output).value_or("")); }

// Leaves out the slots that this coordinator does not offer.
std::vector<int> SlotsOf(const state::v1::GangPlan& plan, const Machine& machine) {
  std::vector<int> slots;
  for (const std::string& uuid : plan.gpu_uuids()) {
    const auto found = std::ranges::find(machine.gpus, uuid, &Gpu::uuid);
    if (found != machine.gpus.end()) slots.push_back(found - machine.gpus.begin());
  }
  for (const int slot : plan.slots()) {
    if (machine.gpus.empty() && slot < machine.slots) slots.push_back(slot);
  }
  return slots;
}

}  // namespace

bool LocalLauncher::LiveGang::Gone() const {
  return flock(lock_probe.number(), LOCK_SH | LOCK_NB) == 0;
}

absl::StatusOr<std::unique_ptr<LocalLauncher>> LocalLauncher::Open(LocalLauncherOptions options) {
  FileSystem files;
  VT_RETURN_IF_ERROR(files.EnsureFolder(options.folder));
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> folders, ListFolder(options.folder));
  std::unique_ptr<LocalLauncher> launcher(new LocalLauncher(std::move(options)));
  for (const fs::path& root : folders) {
    const GangFolder folder{root};
    state::v1::GangPlan plan;
    // A keeper is started only once its plan is whole.
    if (!Exists(folder.lock()) || !plan.ParseFromString(ReadFile(folder.plan()).value_or("")) ||
        plan.job_id() != root.filename()) {
      VT_RETURN_IF_ERROR(files.RemoveAll(root));
      continue;
    }
    VT_RETURN_IF_ERROR(launcher->Track(plan));
    LiveGang& live = launcher->gangs_.at(plan.job_id());
    live.gang.adopted = true;
    live.was_gone_at_adoption = live.Gone();
  }
  return launcher;
}

absl::Status LocalLauncher::Track(const state::v1::GangPlan& plan) {
  VT_ASSIGN_OR_RETURN(FileDescriptor probe,
                      FileDescriptor::Open(FolderOf(plan.job_id()).lock(), O_RDONLY));
  const Gang gang{plan.job_id(), plan.attempt(), SlotsOf(plan, options_.machine)};
  gangs_.emplace(plan.job_id(), LiveGang{gang, plan.ranks_size(), std::move(probe)});
  return absl::OkStatus();
}

state::v1::GangPlan LocalLauncher::PlanFor(const Gang& gang, const GangSettings& settings) const {
  const Machine& machine = options_.machine;
  const int workers = static_cast<int>(gang.slots.size());
  const int sharers = machine.gpus.empty() ? workers : machine.slots;
  const int threads =
      settings.threads > 0 ? settings.threads : std::max(1, machine.cores / sharers);
  state::v1::GangPlan plan;
  plan.set_job_id(gang.job_id);
  plan.set_attempt(gang.attempt);
  for (const int slot : gang.slots) {
    plan.add_slots(slot);
    if (!machine.gpus.empty()) plan.add_gpu_uuids(machine.gpus[slot].uuid);
  }
  for (int rank = 0; rank < workers; ++rank) {
    std::vector<std::string> arguments{options_.worker,
                                       "run",
                                       "--coordinator=" + options_.coordinator,
                                       "--job=" + gang.job_id,
                                       absl::StrCat("--attempt=", gang.attempt),
                                       absl::StrCat("--rank=", rank),
                                       absl::StrCat("--workers=", workers),
                                       absl::StrCat("--threads=", threads),
                                       "--journal=" + FolderOf(gang.job_id).journal(rank).string()};
    if (!machine.gpus.empty()) arguments.push_back(absl::StrCat("--gpu=", rank));
    for (const std::string& flag : settings.roots.Flags()) arguments.push_back(flag);
    state::v1::GangPlan::Process& process = *plan.add_ranks();
    process.mutable_arguments()->Add(arguments.begin(), arguments.end());
    auto& environment = *process.mutable_environment();
    // A job sees its own GPUs alone. All its ranks see all of them, which NCCL needs for NVLink.
    environment["CUDA_VISIBLE_DEVICES"] = absl::StrJoin(plan.gpu_uuids(), ",");
    environment["OMP_NUM_THREADS"] = absl::StrCat(threads);
    for (const auto& [name, value] : WorkerDefaults(/*loopback=*/true)) {
      if (Environment(name).empty()) environment[name] = value;
    }
  }
  return plan;
}

absl::Status LocalLauncher::Start(const Gang& gang, const GangSettings& settings) {
  const absl::Status status = Launch(PlanFor(gang, settings), settings.token);
  if (!status.ok()) Forget(gang.job_id);
  return status;
}

absl::Status LocalLauncher::Launch(const state::v1::GangPlan& plan, const std::string& token) {
  const GangFolder folder = FolderOf(plan.job_id());
  FileSystem files;
  VT_RETURN_IF_ERROR(files.RemoveAll(folder.root));
  VT_RETURN_IF_ERROR(files.MakeFolder(folder.root));
  // Not synced: after a power cut there is nothing to adopt.
  VT_ASSIGN_OR_RETURN(const auto plan_file, files.Open(folder.plan(), FileSystem::Mode::kReplace));
  VT_RETURN_IF_ERROR(plan_file->Append(plan.SerializeAsString()));
  VT_ASSIGN_OR_RETURN(const FileDescriptor lock, LockFile(folder.lock()));
  VT_ASSIGN_OR_RETURN(const FileDescriptor output,
                      FileDescriptor::Open(folder.keeper_output(), O_WRONLY | O_CREAT));
  VT_RETURN_IF_ERROR(Track(plan));
  if (flock(gangs_.at(plan.job_id()).lock_probe.number(), LOCK_SH | LOCK_NB) == 0 ||
      errno != EWOULDBLOCK) {
    return Refused(options_.folder.string(), " is on a file system without locks");
  }
  VT_ASSIGN_OR_RETURN(
      Subprocess keeper,
      Subprocess::Start({.arguments = {options_.keeper, folder.root},
                         .environment = {{kWorkerTokenVariable, token}},
                         .input = lock.number(),
                         .output = output.number(),
                         .errors = output.number(),
                         .bond = options_.detached ? Bond::kDetached : Bond::kChild}));
  keepers_.push_back(std::move(keeper));
  return absl::OkStatus();
}

void LocalLauncher::Send(const std::string& job_id, Signal signal) {
  const auto found = gangs_.find(job_id);
  const std::string text = ReadFile(FolderOf(job_id).group()).value_or("");
  // While one of the gang lives, the group's number cannot have passed to another process.
  if (pid_t group = 0; found != gangs_.end() && text.ends_with('\n') &&
                       absl::SimpleAtoi(text, &group) && group > 1 && !found->second.Gone()) {
    kill(-group, NumberOf(signal));
  }
}

std::vector<Gang> LocalLauncher::Running() const {
  std::vector<Gang> gangs;
  gangs.reserve(gangs_.size());
  for (const auto& [id, live] : gangs_) gangs.push_back(live.gang);
  return gangs;
}

std::vector<GangExit> LocalLauncher::Exits() {
  if (keepers_.size() > gangs_.size()) {
    keepers_.remove_if([](Subprocess& keeper) { return keeper.Poll().has_value(); });
  }
  std::vector<GangExit> exits;
  for (const auto& [id, live] : gangs_) {
    if (live.Gone()) exits.push_back(ReadExit(live));
  }
  return exits;
}

GangExit LocalLauncher::ReadExit(const LiveGang& live) const {
  const GangFolder folder = FolderOf(live.gang.job_id);
  GangExit exit{live.gang.job_id, live.gang.attempt};
  for (int rank = 0; rank < live.ranks; ++rank) {
    exit.last_events.push_back(EventJournal::Read(folder.journal(rank)));
  }
  state::v1::ExitRecord record;
  if (record.ParseFromString(ReadFile(folder.exits()).value_or("")) &&
      record.ranks_size() == live.ranks) {
    for (const auto& rank : record.ranks()) {
      exit.ranks.push_back({rank.rank(),
                            {rank.code(), rank.signal()},
                            LastLineOf(folder.output(rank.rank())),
                            rank.out_of_memory()});
    }
    return exit;
  }
  exit.blameless = live.was_gone_at_adoption;
  exit.problem = LastLineOf(folder.keeper_output());
  if (exit.problem.empty()) {
    exit.problem = exit.blameless ? "its workers were killed while the coordinator was away"
                                  : "the vt-keeper of its workers was killed";
  }
  return exit;
}

void LocalLauncher::Forget(const std::string& job_id) {
  gangs_.erase(job_id);
  FileSystem().RemoveAll(FolderOf(job_id).root).IgnoreError();
}

}  // namespace vtrain::server
