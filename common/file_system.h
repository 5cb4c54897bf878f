// The one way in which a run's files are changed, so that tests can make any step fail.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

namespace vtrain {

class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual absl::Status Append(std::string_view bytes) = 0;
  // After this, what was appended survives a power cut.
  virtual absl::Status Sync() = 0;
};

// This class acts on the real disk. It holds no state, and is thread-safe.
class FileSystem {
 public:
  enum class Mode { kReplace, kAppend };

  virtual ~FileSystem() = default;

  virtual absl::StatusOr<std::unique_ptr<WritableFile>> Open(const std::filesystem::path& path,
                                                             Mode mode);
  // The parent must exist, and the folder must not.
  virtual absl::Status MakeFolder(const std::filesystem::path& path);
  virtual absl::Status Rename(const std::filesystem::path& from, const std::filesystem::path& to);
  // Makes the folder's list of names durable.
  virtual absl::Status SyncFolder(const std::filesystem::path& path);
  virtual absl::Status RemoveAll(const std::filesystem::path& path);

  // Creates the folder and its parents, as far as they are missing.
  absl::Status EnsureFolder(const std::filesystem::path& path);
  // Writes and syncs.
  absl::Status WriteFile(const std::filesystem::path& path, std::string_view contents);
  // Renames, and makes the new name durable.
  absl::Status Publish(const std::filesystem::path& from, const std::filesystem::path& to);
};

// False also when the answer cannot be had.
bool Exists(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// The folder's entries, sorted; none if it does not exist.
absl::StatusOr<std::vector<std::filesystem::path>> ListFolder(const std::filesystem::path& path);

}  // namespace vtrain
