#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <ranges>
#include <utility>
#include <vector>

#include <absl/log/check.h>
#include <absl/status/status.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::test {

// The real disk, until a set number of operations; then everything fails, as if the process had
// died or the disk were full. It can also forget what was never synced.
class FailingFileSystem final : public FileSystem {
 public:
  using Path = std::filesystem::path;

  void FailAfter(int operations) { remaining_ = operations; }

  // Empties the files that were not synced, wherever they have moved. With `undo_renames`, also
  // takes back the renames whose folder was not synced; a real disk may do either.
  void CutPower(bool undo_renames) {
    for (const auto& [path, file] : unsynced_files_) PCHECK(ftruncate(file.number(), 0) == 0);
    for (const auto& [from, to] : unsynced_renames_ | std::views::reverse) {
      if (undo_renames && Exists(to)) std::filesystem::rename(to, from);
    }
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Open(const Path& path, Mode mode) override {
    VT_RETURN_IF_ERROR(Spend());
    VT_ASSIGN_OR_RETURN(auto file, FileSystem::Open(path, mode));
    return std::make_unique<File>(*this, path, std::move(file));
  }
  absl::Status MakeFolder(const Path& path) override {
    VT_RETURN_IF_ERROR(Spend());
    return FileSystem::MakeFolder(path);
  }
  absl::Status Rename(const Path& from, const Path& to) override {
    VT_RETURN_IF_ERROR(Spend());
    const std::scoped_lock lock(mutex_);
    unsynced_renames_.emplace_back(from, to);
    return FileSystem::Rename(from, to);
  }
  absl::Status SyncFolder(const Path& path) override {
    VT_RETURN_IF_ERROR(Spend());
    const std::scoped_lock lock(mutex_);
    std::erase_if(unsynced_renames_,
                  [&](const auto& move) { return move.second.parent_path() == path; });
    return absl::OkStatus();
  }
  absl::Status RemoveAll(const Path& path) override {
    VT_RETURN_IF_ERROR(Spend());
    return FileSystem::RemoveAll(path);
  }

 private:
  struct File final : WritableFile {
    File(FailingFileSystem& system, Path name, std::unique_ptr<WritableFile> real)
        : owner(system), path(std::move(name)), file(std::move(real)) {}

    absl::Status Append(std::string_view bytes) override {
      const absl::Status spent = owner.Spend();
      VT_RETURN_IF_ERROR(file->Append(spent.ok() ? bytes : bytes.substr(0, bytes.size() / 2)));
      const std::scoped_lock lock(owner.mutex_);
      VT_ASSIGN_OR_RETURN(owner.unsynced_files_[path], FileDescriptor::Open(path, O_WRONLY));
      return spent;
    }
    absl::Status Sync() override {
      VT_RETURN_IF_ERROR(owner.Spend());
      const std::scoped_lock lock(owner.mutex_);
      owner.unsynced_files_.erase(path);
      return absl::OkStatus();
    }

    FailingFileSystem& owner;
    Path path;
    std::unique_ptr<WritableFile> file;
  };

  absl::Status Spend() {
    const std::scoped_lock lock(mutex_);
    if (remaining_ == 0) return absl::ResourceExhaustedError("No space left on device");
    --remaining_;
    return absl::OkStatus();
  }

  std::mutex mutex_;
  int remaining_ = -1;
  std::map<Path, FileDescriptor> unsynced_files_;
  std::vector<std::pair<Path, Path>> unsynced_renames_;
};

}  // namespace vtrain::test
