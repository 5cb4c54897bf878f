#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

namespace vtrain {

// An open file, closed on destruction and not inherited by child programs. Errors name the path.
class FileDescriptor {
 public:
  // `flags` are those of open(2).
  static absl::StatusOr<FileDescriptor> Open(const std::filesystem::path& path, int flags);
  // A file in memory, without a name.
  static absl::StatusOr<FileDescriptor> Anonymous();

  FileDescriptor() = default;
  FileDescriptor(int number, std::filesystem::path path)
      : number_(number), path_(std::move(path)) {}
  FileDescriptor(FileDescriptor&& other) noexcept { *this = std::move(other); }
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    std::swap(path_, other.path_);
    return *this;
  }
  ~FileDescriptor();

  int number() const { return number_; }

  absl::Status Write(std::string_view bytes) const;
  absl::Status Sync() const;
  // From the file's start, where it has one. It stops soon after `enough` bytes.
  absl::StatusOr<std::string> ReadAll(size_t enough = SIZE_MAX) const;
  // Fewer bytes than `size` at the file's end.
  absl::StatusOr<std::string> ReadAt(int64_t offset, size_t size) const;

 private:
  absl::Status LastError(std::string_view action) const;

  int number_ = -1;
  std::filesystem::path path_;
};

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// Holds an exclusive lock on `path` until the result is destroyed or the process dies. A lock
// that another holds is UNAVAILABLE.
absl::StatusOr<FileDescriptor> LockFile(const std::filesystem::path& path);

}  // namespace vtrain
