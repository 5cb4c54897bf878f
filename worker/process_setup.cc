#include "worker/process_setup.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::worker {
namespace {

std::atomic<bool> stop_requested = false;
std::atomic<bool> save_requested = false;

}  // namespace

void CatchSignals() {
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int) { stop_requested = true; });
  }
  std::signal(SIGUSR1, [](int) { save_requested = true; });
  std::signal(SIGPIPE, SIG_IGN);
}

void StopForGood() {
  constexpr unsigned kSecondsToSave = 600;
  stop_requested = true;
  alarm(kSecondsToSave);
}

bool StopRequested() { return stop_requested; }

bool TakeSaveRequest() { return save_requested.exchange(false); }

absl::Status RedirectOutput(const std::filesystem::path& log) {
  VT_RETURN_IF_ERROR(FileSystem().EnsureFolder(log.parent_path()));
  VT_ASSIGN_OR_RETURN(const FileDescriptor file,
                      FileDescriptor::Open(log, O_WRONLY | O_CREAT | O_APPEND));
  dup2(file.number(), STDOUT_FILENO);
  dup2(file.number(), STDERR_FILENO);
  return absl::OkStatus();
}

}  // namespace vtrain::worker
