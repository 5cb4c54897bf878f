#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"

namespace vtrain::media {

// The bytes of one video or image: a file, part of one, or memory.
class Input {
 public:
  static absl::StatusOr<Input> OfFile(const std::string& path);
  static absl::StatusOr<Input> OfRange(const std::string& path, int64_t offset, int64_t size);
  static Input OfBytes(std::string bytes);

  int64_t size() const { return size_; }
  int64_t memory_bytes() const { return std::ssize(bytes_); }
  // How many bytes were read, or minus errno.
  int64_t Read(int64_t position, void* to, int64_t count) const;
  // Fewer bytes at the end, or where they cannot be read.
  std::string Peek(int64_t position, int64_t count) const;

 private:
  FileDescriptor file_;
  std::string bytes_;
  int64_t offset_ = 0;
  int64_t size_ = 0;
};

// Whether the job may read a file that a location leads to.
using AccessCheck = std::function<absl::Status(const std::string& path)>;

// For a file that cannot be opened: NOT_FOUND, PERMISSION_DENIED or DATA_LOSS.
absl::Status OpenError(int error_number);

}  // namespace vtrain::media
