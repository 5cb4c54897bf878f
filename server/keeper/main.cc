// vt-keeper: the parent of one attempt's workers. It ends the rest when one fails, and records how
// each ended, so that none of this depends on a coordinator being there.
#include <fcntl.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>
#include <vector>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/version_flag.h"
#include "common/worker_exit.h"
#include "server/launch/gang_folder.h"
#include "vtrain/state/v1/state.pb.h"

namespace vtrain::server {
namespace {

using Clock = std::chrono::steady_clock;

// Lets the ranks that outlive a failed one say what they saw, and leave by themselves.
constexpr auto kGraceAfterFailure = std::chrono::milliseconds(500);

// No rank stops before the checkpoint is whole. One that stops during set-up leaves the others in a
// collective, which NCCL would not end.
constexpr auto kGraceAfterStop = std::chrono::seconds(20);
constexpr auto kGraceAlone = std::chrono::minutes(10);

// The processes that the kernel has killed for lack of memory, within a cgroup's limit or not.
int64_t MemoryKills() {
  std::ifstream counters("/proc/vmstat");
  std::string name;
  for (int64_t value = 0; counters >> name >> value;) {
    if (name == "oom_kill") return value;
  }
  return 0;
}

absl::Status Write(const std::filesystem::path& path, std::string_view contents) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_WRONLY | O_CREAT));
  return file.Write(contents);
}

class Keeper {
 public:
  explicit Keeper(GangFolder folder) : folder_(std::move(folder)) {
    sigemptyset(&awaited_);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&awaited_, signal);
    sigprocmask(SIG_BLOCK, &awaited_, nullptr);
  }

  absl::Status Run() {
    VT_RETURN_IF_ERROR(Write(folder_.group(), absl::StrCat(getpid(), "\n")));
    const bool detached = getsid(0) == getpid();
    const pid_t parent = getppid();
    VT_RETURN_IF_ERROR(StartRanks());
    while (record_.ranks_size() < std::ssize(ranks_)) {
      const timespec patience{.tv_nsec = kill_time_ ? 100'000'000 : 999'000'000};
      const int signal = sigtimedwait(&awaited_, nullptr, &patience);
      if (signal > 0 && signal != SIGCHLD) SignalAll(SIGTERM);
      // The coordinator of a `vtctl run` has no successor that would end a frozen rank.
      if (!detached && getppid() != parent && !kill_time_) kill_time_ = Clock::now() + kGraceAlone;
      Reap();
      if (kill_time_ && Clock::now() >= *kill_time_) SignalAll(SIGKILL);
    }
    return Write(folder_.exits(), record_.SerializeAsString());
  }

 private:
  struct Rank {
    Subprocess process;
    bool reaped = false;
  };

  absl::Status StartRanks() {
    VT_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(folder_.plan()));
    state::v1::GangPlan plan;
    if (!plan.ParseFromString(bytes)) return Damaged(folder_.plan().string(), " is damaged");
    for (const state::v1::GangPlan::Process& rank : plan.ranks()) {
      VT_ASSIGN_OR_RETURN(
          const FileDescriptor output,
          FileDescriptor::Open(folder_.output(ranks_.size()), O_WRONLY | O_CREAT | O_APPEND));
      VT_ASSIGN_OR_RETURN(
          Subprocess process,
          Subprocess::Start({.arguments = {rank.arguments().begin(), rank.arguments().end()},
                             .environment = {rank.environment().begin(), rank.environment().end()},
                             .input = STDIN_FILENO,
                             .output = output.number(),
                             .errors = output.number(),
                             .bond = Bond::kChildInGroup}));
      ranks_.push_back({std::move(process)});
    }
    return absl::OkStatus();
  }

  void SignalAll(int signal) const {
    for (const Rank& rank : ranks_) rank.process.Signal(signal);
  }

  // A large process takes a while to die, so a kill counts for some seconds.
  bool MemoryRanOutJustNow() {
    const int64_t kills = MemoryKills();
    if (std::exchange(memory_kills_, kills) != kills) last_memory_kill_ = Clock::now();
    return last_memory_kill_ && Clock::now() - *last_memory_kill_ < std::chrono::seconds(10);
  }

  void Reap() {
    const bool memory_ran_out = MemoryRanOutJustNow();
    const int earlier = record_.ranks_size();
    for (int number = 0; number < std::ssize(ranks_); ++number) {
      const std::optional<ExitStatus> status = ranks_[number].process.Poll();
      if (!status || std::exchange(ranks_[number].reaped, true)) continue;
      state::v1::ExitRecord::Rank& exit = *record_.add_ranks();
      exit.set_rank(number);
      exit.set_code(status->code);
      exit.set_signal(status->signal);
      exit.set_out_of_memory(status->signal == SIGKILL && memory_ran_out);
      if (status->Is(worker_exit::kDone) || kill_time_) continue;
      kill_time_ =
          Clock::now() + (status->Is(worker_exit::kStopped) ? kGraceAfterStop : kGraceAfterFailure);
      SignalAll(SIGTERM);
    }
    // Of those found dead at once, one that says it failed is likelier to be the other's echo.
    std::stable_partition(record_.mutable_ranks()->begin() + earlier,
                          record_.mutable_ranks()->end(),
                          [](const auto& exit) { return exit.code() != worker_exit::kFailed; });
  }

  GangFolder folder_;
  sigset_t awaited_{};
  std::vector<Rank> ranks_;
  state::v1::ExitRecord record_;
  std::optional<Clock::time_point> kill_time_;
  int64_t memory_kills_ = MemoryKills();
  std::optional<Clock::time_point> last_memory_kill_;
};

}  // namespace
}  // namespace vtrain::server

int main(int argc, char** argv) {
  if (vtrain::AnswerVersionFlag(argc, argv, VT_VERSION)) return 0;
  if (argc != 2 || !std::filesystem::exists(vtrain::server::GangFolder{argv[1]}.plan())) {
    std::cerr << "vt-keeper: vt-server starts this program; use vtctl to run a job\n";
    return 2;
  }
  const absl::Status status = vtrain::server::Keeper({argv[1]}).Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  // Whatever the ranks left behind goes with this process.
  kill(-getpid(), SIGKILL);
  return 1;
}
