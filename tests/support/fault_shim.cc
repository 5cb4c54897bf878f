// Preloaded into real programs, it makes chosen system calls fail or wait. The file `fault` in the
// working folder holds one rule, `ACTION PATH_PART COMMAND_PART`, for the files whose path and the
// processes whose own or parent's command line hold those parts.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <sstream>
#include <string>

namespace {

std::string Contents(const std::string& path) {
  std::array<char, 4096> bytes{};
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return "";
  const ssize_t size = syscall(SYS_read, file, bytes.data(), bytes.size());
  close(file);
  return {bytes.data(), size < 0 ? 0 : static_cast<size_t>(size)};
}

bool Applies(const char* wanted, int file) {
  if (access("fault", F_OK) != 0) return false;
  std::string action, path_part, command_part, path(4096, '\0');
  std::istringstream(Contents("fault")) >> action >> path_part >> command_part;
  return action == wanted &&
         readlink(("/proc/self/fd/" + std::to_string(file)).c_str(), path.data(), path.size()) >
             0 &&
         path.find(path_part) != std::string::npos &&
         (Contents("/proc/self/cmdline") +
          Contents("/proc/" + std::to_string(getppid()) + "/cmdline"))
                 .find(command_part) != std::string::npos;
}

int Fail(int error) {
  errno = error;
  return -1;
}

void BeforeRead(int file) {
  while (Applies("hang", file)) usleep(50'000);
  if (Applies("delay", file)) usleep(100'000);
  if (Applies("crash", file)) raise(SIGSEGV);
}

int Sync(int file) { return Applies("fail-sync", file) ? Fail(EIO) : syscall(SYS_fsync, file); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved.
#pragma GCC visibility push(default)
extern "C" {

int fsync(int file) { return Sync(file); }
int fdatasync(int file) { return Sync(file); }

ssize_t write(int file, const void* bytes, size_t size) {
  return Applies("fill-disk", file) ? Fail(ENOSPC) : syscall(SYS_write, file, bytes, size);
}

ssize_t read(int file, void* bytes, size_t size) {
  BeforeRead(file);
  return syscall(SYS_read, file, bytes, size);
}

ssize_t pread(int file, void* bytes, size_t size, off_t offset) {
  BeforeRead(file);
  return syscall(SYS_pread64, file, bytes, size, offset);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
