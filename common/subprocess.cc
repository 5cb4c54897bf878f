#include "common/subprocess.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "common/file_descriptor.h"
#include "common/input_file.h"
#include "common/status.h"

namespace vtrain {
namespace {

std::vector<std::string> MergedEnvironment(const std::map<std::string, std::string>& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!added.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : added) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1, nullptr);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

// Runs between fork and exec, where nothing may allocate or lock.
[[noreturn]] void BecomeChild(const Command& command, char** arguments, char** environment,
                              pid_t parent) {
  constexpr int kCannotRun = 127;
  if (command.bond == Bond::kChild) setpgid(0, 0);
  if (command.bond == Bond::kDetached) {
    setsid();
  } else {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(kCannotRun);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // A background process group may otherwise be stopped for writing to the terminal.
  std::signal(SIGTTOU, SIG_IGN);
  // A request to save must not kill a worker that has no handler yet.
  std::signal(SIGUSR1, SIG_IGN);
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  int stream = 0;
  for (const int source : {command.input, command.output, command.errors}) {
    dup2(source < 0 ? nothing : source, stream++);
  }
  // Libraries such as Gloo open sockets without CLOEXEC, and a decoder parses untrusted files.
  closefrom(STDERR_FILENO + 1);
  execve(arguments[0], arguments, environment);
  _exit(kCannotRun);
}

}  // namespace

std::string ExitStatus::Describe() const {
  if (signal == 0) return absl::StrCat("exited with code ", code);
  return absl::StrCat("was killed by signal ", signal, " (", strsignal(signal), ")");
}

absl::StatusOr<Subprocess> Subprocess::Start(const Command& command) {
  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> environment = MergedEnvironment(command.environment);
  std::vector<char*> argument_pointers = Pointers(arguments);
  std::vector<char*> environment_pointers = Pointers(environment);
  const std::string failure = "cannot start " + arguments[0];
  if (access(arguments[0].c_str(), X_OK) != 0) return absl::ErrnoToStatus(errno, failure);
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return absl::ErrnoToStatus(errno, failure);
  if (pid == 0) BecomeChild(command, argument_pointers.data(), environment_pointers.data(), parent);
  return Subprocess(pid, command.bond);
}

Subprocess::Subprocess(Subprocess&& other) noexcept
    : pid_(std::exchange(other.pid_, 0)), bond_(other.bond_), exit_(other.exit_) {}

Subprocess::~Subprocess() {
  if (bond_ == Bond::kDetached) return;
  Signal(SIGKILL);
  Wait();
}

void Subprocess::Signal(int signal) const {
  if (pid_ != 0) kill(pid_, signal);
}

std::optional<ExitStatus> Subprocess::Reap(bool wait) {
  int status = 0;
  if (pid_ != 0 && TEMP_FAILURE_RETRY(waitpid(pid_, &status, wait ? 0 : WNOHANG)) == pid_) {
    pid_ = 0;
    exit_ = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                : ExitStatus{.code = WEXITSTATUS(status)};
  }
  return exit_;
}

absl::StatusOr<Captured> RunAndCapture(std::vector<std::string> arguments, std::string_view input,
                                       const std::function<bool()>& abandoned) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor in, InputFile(input));
  VT_ASSIGN_OR_RETURN(const FileDescriptor out, FileDescriptor::Anonymous());
  VT_ASSIGN_OR_RETURN(const FileDescriptor errors, FileDescriptor::Anonymous());
  VT_ASSIGN_OR_RETURN(
      Subprocess child,
      Subprocess::Start({std::move(arguments), {}, in.number(), out.number(), errors.number()}));
  while (!abandoned()) {
    if (const std::optional<ExitStatus> exit = child.Poll()) {
      Captured captured{*exit};
      VT_ASSIGN_OR_RETURN(captured.output, out.ReadAll());
      VT_ASSIGN_OR_RETURN(captured.errors, errors.ReadAll());
      return captured;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return absl::CancelledError("cancelled");
}

std::filesystem::path SiblingProgram(std::string_view name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

}  // namespace vtrain
