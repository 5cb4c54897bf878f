#include "common/file_descriptor.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"

namespace vtrain {

absl::StatusOr<FileDescriptor> FileDescriptor::Open(const std::filesystem::path& path, int flags) {
  if ((flags & O_DIRECTORY) == 0) {
    const bool reading = (flags & O_ACCMODE) == O_RDONLY;
    VT_RETURN_IF_ERROR(CheckAccess(path, reading ? Access::kRead : Access::kWrite));
  }
  FileDescriptor file(-1, path);
  file.number_ = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (file.number_ < 0) return file.LastError("open");
  return file;
}

absl::StatusOr<FileDescriptor> FileDescriptor::Anonymous() {
  FileDescriptor file(-1, "a file in memory");
  file.number_ = memfd_create("vtrain", MFD_CLOEXEC);
  if (file.number_ < 0) return file.LastError("create");
  return file;
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

absl::Status FileDescriptor::Write(std::string_view bytes) const {
  constexpr size_t kBytesBetweenTicks = 16 << 20;
  for (; !bytes.empty(); progress::Tick()) {
    const ssize_t written =
        write(number_, bytes.data(), std::min(bytes.size(), kBytesBetweenTicks));
    if (written < 0 && errno != EINTR) return LastError("write");
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

absl::Status FileDescriptor::Sync() const {
  // Some network and FUSE file systems cannot sync a folder, and say EINVAL.
  return fsync(number_) == 0 || errno == EINVAL ? absl::OkStatus() : LastError("write");
}

absl::StatusOr<std::string> FileDescriptor::ReadAll(size_t enough) const {
  // pread leaves the offset alone, which a child that writes to the same file depends on.
  const bool seekable = lseek(number_, 0, SEEK_CUR) >= 0;
  std::string contents;
  std::array<char, 1 << 16> buffer{};
  while (const ssize_t size =
             seekable ? pread(number_, buffer.data(), buffer.size(), std::ssize(contents))
                      : read(number_, buffer.data(), buffer.size())) {
    if (size < 0 && errno != EINTR) return LastError("read");
    if (size > 0) contents.append(buffer.data(), size);
    if (contents.size() >= enough) break;
  }
  return contents;
}

absl::StatusOr<std::string> FileDescriptor::ReadAt(int64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  const ssize_t got = TEMP_FAILURE_RETRY(pread(number_, bytes.data(), size, offset));
  if (got < 0) return LastError("read");
  bytes.resize(got);
  return bytes;
}

absl::Status FileDescriptor::LastError(std::string_view action) const {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path_.string()));
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
  return file.ReadAll();
}

absl::StatusOr<FileDescriptor> LockFile(const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, O_RDWR | O_CREAT));
  // A file system without locks, as Lustre can be mounted, is no reason to refuse to work.
  if (flock(file.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::UnavailableError(absl::StrCat(path.string(), " is locked by another process"));
  }
  return file;
}

}  // namespace vtrain
