#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

namespace vtrain::checkpoint {

// A file's bytes, read from disk as they are touched. Writing to them does not change the file.
struct MappedFile {
  static absl::StatusOr<MappedFile> Open(const std::filesystem::path& path);

  std::string_view view() const { return {bytes.get(), size}; }

  std::shared_ptr<char> bytes;
  size_t size = 0;
};

}  // namespace vtrain::checkpoint
