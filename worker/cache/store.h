// The files of a cache's folder; docs/cache.md describes them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "common/file_system.h"

namespace vtrain::cache {

// Records by their paths in a folder. Each appears whole or not at all, and ends with a checksum,
// so processes share the folder without locks, and nothing has to be synced. Thread-safe.
class Store {
 public:
  // Without `files`, it only reads.
  Store(std::filesystem::path root, FileSystem* files) : root_(std::move(root)), files_(files) {}

  const std::filesystem::path& root() const { return root_; }

  // NOT_FOUND if there is none.
  absl::StatusOr<std::string> Read(const std::string& name) const;
  absl::Status Write(const std::string& name, std::string_view record) const;
  // Deletes what killed writers left behind long ago.
  void RemoveOldDrafts() const;

 private:
  std::filesystem::path root_;
  FileSystem* files_;
};

// "folder/ab/abcd" for "abcd", which keeps folders small.
std::string Spread(std::string_view folder, std::string_view name);

}  // namespace vtrain::cache
