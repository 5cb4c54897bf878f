#include "worker/checkpoint/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "common/file_descriptor.h"
#include "common/status.h"

namespace vtrain::checkpoint {

absl::StatusOr<MappedFile> MappedFile::Open(const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
  const auto size = static_cast<size_t>(lseek(file.number(), 0, SEEK_END));
  if (size == 0) return MappedFile{};
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file.number(), 0);
  if (start == MAP_FAILED) {
    const int error = errno;
    return absl::ErrnoToStatus(error, "cannot read " + path.string());
  }
  return MappedFile{{static_cast<char*>(start), [size](char* bytes) { munmap(bytes, size); }},
                    size};
}

}  // namespace vtrain::checkpoint
