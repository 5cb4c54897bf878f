#include "worker/media/input.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::media {

absl::Status OpenError(int error_number) {
  if (error_number == ENOENT || error_number == ENOTDIR) {
    return absl::NotFoundError("it does not exist");
  }
  const std::string message = absl::StrCat("cannot open it: ", std::strerror(error_number));
  return error_number == EACCES || error_number == EPERM ? absl::PermissionDeniedError(message)
                                                         : Damaged(message);
}

absl::StatusOr<Input> Input::OfFile(const std::string& path) {
  const int number = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) return OpenError(errno);
  Input input;
  input.file_ = FileDescriptor(number, path);
  struct stat status{};
  if (fstat(number, &status) != 0) return OpenError(errno);
  if (!S_ISREG(status.st_mode)) return Damaged("it is not a regular file");
  input.size_ = status.st_size;
  return input;
}

absl::StatusOr<Input> Input::OfRange(const std::string& path, int64_t offset, int64_t size) {
  VT_ASSIGN_OR_RETURN(Input input, OfFile(path));
  if (offset < 0 || size < 0 || size > input.size_ - offset) {
    return Damaged("truncated: its ", size, " bytes at ", offset, " are not within the archive's ",
                   input.size_);
  }
  input.offset_ = offset;
  input.size_ = size;
  return input;
}

Input Input::OfBytes(std::string bytes) {
  Input input;
  input.size_ = std::ssize(bytes);
  input.bytes_ = std::move(bytes);
  return input;
}

int64_t Input::Read(int64_t position, void* to, int64_t count) const {
  if (position < 0 || position >= size_) return 0;
  count = std::min(count, size_ - position);
  if (file_.number() < 0) {
    std::memcpy(to, bytes_.data() + position, count);
    return count;
  }
  const ssize_t got = TEMP_FAILURE_RETRY(pread(file_.number(), to, count, offset_ + position));
  progress::Tick();
  return got < 0 ? -errno : got;
}

std::string Input::Peek(int64_t position, int64_t count) const {
  std::string bytes(count, '\0');
  bytes.resize(std::max<int64_t>(0, Read(position, bytes.data(), count)));
  return bytes;
}

}  // namespace vtrain::media
