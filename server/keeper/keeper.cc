#include "server/keeper/keeper.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "common/status.h"
#include "common/worker_exit.h"
#include "server/launch/launcher.h"

namespace vtrain::server {
namespace {

// Lets the ranks that outlive a failed one say what they saw, and leave by themselves.
constexpr auto kGraceAfterFailure = std::chrono::milliseconds(500);

int64_t MemoryKills(const std::filesystem::path& memory_events) {
  std::ifstream counters(memory_events);
  std::string name;
  for (int64_t value = 0; counters >> name >> value;) {
    if (name == "oom_kill") return value;
  }
  return 0;
}

}  // namespace

Keeper::Keeper(std::filesystem::path memory_events)
    : memory_events_(std::move(memory_events)), memory_kills_(MemoryKills(memory_events_)) {
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) sigaddset(&awaited_, signal);
  sigprocmask(SIG_BLOCK, &awaited_, nullptr);
}

absl::Status Keeper::Start(Command command) {
  command.bond = Bond::kChildInGroup;
  VT_ASSIGN_OR_RETURN(Subprocess process, Subprocess::Start(command));
  ranks_.push_back({std::move(process)});
  return absl::OkStatus();
}

state::v1::ExitRecord Keeper::AwaitExits(const std::function<void()>& meanwhile) {
  while (record_.ranks_size() < std::ssize(ranks_)) {
    const timespec patience{.tv_nsec = kill_time_ ? 100'000'000 : 999'000'000};
    const int signal = sigtimedwait(&awaited_, nullptr, &patience);
    if (signal > 0 && signal != SIGCHLD) SignalAll(SIGTERM);
    Reap();
    meanwhile();
    has_killed_ = kill_time_ && Clock::now() >= *kill_time_;
    if (has_killed_) SignalAll(SIGKILL);
  }
  return record_;
}

void Keeper::KillAfter(Clock::duration grace) {
  if (!kill_time_) kill_time_ = Clock::now() + grace;
}

void Keeper::SignalAll(int signal) const {
  for (const Rank& rank : ranks_) rank.process.Signal(signal);
}

// A large process takes a while to die, so a kill counts for some seconds.
bool Keeper::MemoryRanOutJustNow() {
  const int64_t kills = MemoryKills(memory_events_);
  if (std::exchange(memory_kills_, kills) != kills) last_memory_kill_ = Clock::now();
  return last_memory_kill_ && Clock::now() - *last_memory_kill_ < std::chrono::seconds(10);
}

void Keeper::Reap() {
  const bool memory_ran_out = MemoryRanOutJustNow();
  const int earlier = record_.ranks_size();
  for (int number = 0; number < std::ssize(ranks_); ++number) {
    const std::optional<ExitStatus> status = ranks_[number].process.Poll();
    if (!status || std::exchange(ranks_[number].reaped, true)) continue;
    state::v1::ExitRecord::Rank& exit = *record_.add_ranks();
    exit.set_rank(number);
    exit.set_code(status->code);
    exit.set_signal(status->signal);
    exit.set_out_of_memory(status->signal == SIGKILL && memory_ran_out && !has_killed_);
    if (status->Is(worker_exit::kDone) || kill_time_) continue;
    KillAfter(status->Is(worker_exit::kStopped) ? kGraceAfterStop : kGraceAfterFailure);
    SignalAll(SIGTERM);
  }
  // Of those found dead at once, one that says it failed is likelier to be the other's echo.
  std::stable_partition(record_.mutable_ranks()->begin() + earlier, record_.mutable_ranks()->end(),
                        [](const auto& exit) { return exit.code() != worker_exit::kFailed; });
}

}  // namespace vtrain::server
