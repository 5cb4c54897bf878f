// Starts programs directly, never through a shell.
#pragma once

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain {

enum class Bond {
  // A process group of its own, so that a terminal's Ctrl-C reaches only its parent. It gets
  // SIGTERM when the thread that started it ends.
  kChild,
  // The same, but in its parent's process group.
  kChildInGroup,
  // A session of its own. It outlives its parent and its Subprocess.
  kDetached,
};

struct Command {
  std::vector<std::string> arguments;              // The first is the program's path.
  std::map<std::string, std::string> environment;  // Added to this process's own.
  // Descriptors for the child's standard streams; -1 is /dev/null.
  int input = -1;
  int output = STDOUT_FILENO;
  int errors = STDERR_FILENO;
  Bond bond = Bond::kChild;
};

struct ExitStatus {
  int code = 0;
  int signal = 0;  // Set if a signal ended the process.

  bool Is(int exit_code) const { return signal == 0 && code == exit_code; }
  // "exited with code 1", "was killed by signal 9 (Killed)".
  std::string Describe() const;
};

// Not thread-safe.
class Subprocess {
 public:
  static absl::StatusOr<Subprocess> Start(const Command& command);

  Subprocess(Subprocess&& other) noexcept;
  Subprocess& operator=(Subprocess&&) = delete;
  // Kills a child that still runs, unless it is detached.
  ~Subprocess();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // Empty while the child runs.
  std::optional<ExitStatus> Poll() { return Reap(/*wait=*/false); }
  void Wait() { Reap(/*wait=*/true); }

 private:
  Subprocess(pid_t pid, Bond bond) : pid_(pid), bond_(bond) {}
  std::optional<ExitStatus> Reap(bool wait);

  pid_t pid_;  // 0 once reaped, when the number may be another's.
  Bond bond_;
  std::optional<ExitStatus> exit_;
};

struct Captured {
  ExitStatus exit;
  std::string output;
  std::string errors;
};

// Runs a program to its end, or kills it and returns CANCELLED once `abandoned` says so.
absl::StatusOr<Captured> RunAndCapture(std::vector<std::string> arguments, std::string_view input,
                                       const std::function<bool()>& abandoned);

// The path of a program that is installed beside the running one.
std::filesystem::path SiblingProgram(std::string_view name);

}  // namespace vtrain
