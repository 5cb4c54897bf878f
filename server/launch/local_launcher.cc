#include "server/launch/local_launcher.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "common/status.h"
#include "common/text.h"
#include "common/worker_exit.h"

namespace vtrain::server {
namespace {

using Clock = std::chrono::steady_clock;

// Lets the ranks that outlive a failed one say what they saw.
constexpr auto kGraceAfterFailure = std::chrono::milliseconds(500);

// No rank stops before the checkpoint is whole. One that stops during set-up leaves the others in a
// collective, which NCCL would not end.
constexpr auto kGraceAfterStop = std::chrono::seconds(20);

int NumberOf(Launcher::Signal signal) {
  if (signal == Launcher::Signal::kSave) return SIGUSR1;
  return signal == Launcher::Signal::kKill ? SIGKILL : SIGTERM;
}

std::string LastLine(const FileDescriptor& output) {
  constexpr size_t kLongest = 500;
  const std::string text(absl::StripAsciiWhitespace(output.ReadAll().value_or("")));
  const std::string line = text.substr(text.rfind('\n') + 1, kLongest);
  return line.starts_with("[Gloo] Rank") ? "" : ValidUtf8(line);  // Its greeting explains nothing.
}

}  // namespace

Command LocalLauncher::CommandFor(const Gang& gang, int rank) const {
  const int workers = static_cast<int>(gang.slots.size());
  const int sharers = machine_.has_gpus ? machine_.slots : workers;
  const int threads = gang.threads > 0 ? gang.threads : std::max(1, machine_.cores / sharers);
  Command command{{worker_, "run", "--coordinator=" + address_, "--job=" + gang.job_id,
                   absl::StrCat("--attempt=", gang.attempt), absl::StrCat("--rank=", rank),
                   absl::StrCat("--workers=", workers), absl::StrCat("--threads=", threads)}};
  if (machine_.has_gpus) command.arguments.push_back(absl::StrCat("--gpu=", gang.slots[rank]));
  command.environment["OMP_NUM_THREADS"] = absl::StrCat(threads);
  // Idle OpenMP threads otherwise spin for 200 ms, on cores that the decoder and other jobs need.
  // NCCL otherwise may pick an interface that is up but leads nowhere.
  for (const auto& [name, value] :
       {std::pair{"KMP_BLOCKTIME", "1"}, {"NCCL_SOCKET_IFNAME", "lo"}}) {
    if (Environment(name).empty()) command.environment[name] = value;
  }
  return command;
}

absl::Status LocalLauncher::Start(const Gang& gang) {
  LiveGang live{.gang = gang, .exit = {gang.job_id}};
  for (int rank = 0; rank < std::ssize(gang.slots); ++rank) {
    VT_ASSIGN_OR_RETURN(FileDescriptor output, FileDescriptor::Anonymous());
    Command command = CommandFor(gang, rank);
    command.output = command.errors = output.number();
    VT_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Start(command));
    live.children.push_back({std::move(process), std::move(output)});
  }
  gangs_.emplace(gang.job_id, std::move(live));
  return absl::OkStatus();
}

void LocalLauncher::Send(const std::string& job_id, Signal signal) {
  if (const auto found = gangs_.find(job_id); found != gangs_.end()) {
    for (const Child& child : found->second.children) {
      child.process.Signal(NumberOf(signal));
    }
  }
}

std::vector<Gang> LocalLauncher::Running() const {
  std::vector<Gang> gangs;
  gangs.reserve(gangs_.size());
  for (const auto& [id, live] : gangs_) gangs.push_back(live.gang);
  return gangs;
}

void LocalLauncher::Reap(LiveGang& live) {
  const auto earlier = std::ssize(live.exit.ranks);
  for (int rank = 0; rank < std::ssize(live.children); ++rank) {
    Child& child = live.children[rank];
    const std::optional<ExitStatus> status = child.process.Poll();
    if (!status || std::exchange(child.reaped, true)) continue;
    live.exit.ranks.push_back({rank, *status, LastLine(child.output)});
    if (status->Is(worker_exit::kDone) || live.kill_time) continue;
    live.kill_time =
        Clock::now() + (status->Is(worker_exit::kStopped) ? kGraceAfterStop : kGraceAfterFailure);
  }
  // Of those found dead at once, one that says it failed is likelier to be the other's echo.
  std::stable_partition(live.exit.ranks.begin() + earlier, live.exit.ranks.end(),
                        [](const GangExit::Rank& r) { return !r.status.Is(worker_exit::kFailed); });
}

std::vector<GangExit> LocalLauncher::TakeExits() {
  std::vector<GangExit> exits;
  for (auto& [id, live] : gangs_) {
    Reap(live);
    if (live.kill_time && Clock::now() >= *live.kill_time) Send(id, Signal::kKill);
    if (live.exit.ranks.size() == live.children.size()) exits.push_back(live.exit);
  }
  for (const GangExit& exit : exits) gangs_.erase(exit.job_id);
  return exits;
}

}  // namespace vtrain::server
