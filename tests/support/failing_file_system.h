#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <utility>

#include <absl/status/status.h>

#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::test {

// The real disk, until a set number of operations; then everything fails, as if the process had
// died or the disk were full. It also notes what was published before it was synced.
class FailingFileSystem final : public FileSystem {
 public:
  void FailAfter(int operations) { remaining_ = operations; }
  bool published_unsynced() const { return published_unsynced_; }
  // Whether a power cut now could lose or change the entry at `path`.
  bool AtRisk(const std::filesystem::path& path) const {
    return unsynced_.contains(path) || unsynced_.contains(path.parent_path());
  }

  absl::StatusOr<std::unique_ptr<WritableFile>> Open(const std::filesystem::path& path,
                                                     Mode mode) override {
    VT_RETURN_IF_ERROR(Spend(path.parent_path()));
    VT_ASSIGN_OR_RETURN(auto file, FileSystem::Open(path, mode));
    return std::make_unique<File>(*this, path, std::move(file));
  }
  absl::Status MakeFolder(const std::filesystem::path& path) override {
    VT_RETURN_IF_ERROR(Spend(path.parent_path()));
    return FileSystem::MakeFolder(path);
  }
  absl::Status Rename(const std::filesystem::path& from, const std::filesystem::path& to) override {
    for (const std::filesystem::path& path : unsynced_) {
      published_unsynced_ |= path == from || path.parent_path() == from;
    }
    VT_RETURN_IF_ERROR(Spend(to.parent_path()));
    return FileSystem::Rename(from, to);
  }
  absl::Status SyncFolder(const std::filesystem::path& path) override { return Synced(path); }
  absl::Status RemoveAll(const std::filesystem::path& path) override {
    VT_RETURN_IF_ERROR(Spend(path.parent_path()));
    return FileSystem::RemoveAll(path);
  }

 private:
  struct File final : WritableFile {
    File(FailingFileSystem& system, std::filesystem::path name, std::unique_ptr<WritableFile> real)
        : owner(system), path(std::move(name)), file(std::move(real)) {}
    absl::Status Append(std::string_view bytes) override {
      const absl::Status spent = owner.Spend(path);
      VT_RETURN_IF_ERROR(file->Append(spent.ok() ? bytes : bytes.substr(0, bytes.size() / 2)));
      return spent;
    }
    absl::Status Sync() override { return owner.Synced(path); }

    FailingFileSystem& owner;
    std::filesystem::path path;
    std::unique_ptr<WritableFile> file;
  };

  absl::Status Spend(const std::filesystem::path& changed) {
    if (remaining_ == 0) return absl::ResourceExhaustedError("No space left on device");
    --remaining_;
    unsynced_.insert(changed);
    return absl::OkStatus();
  }

  absl::Status Synced(const std::filesystem::path& path) {
    VT_RETURN_IF_ERROR(Spend(path));
    unsynced_.erase(path);
    return absl::OkStatus();
  }

  int remaining_ = -1;
  std::set<std::filesystem::path> unsynced_;
  bool published_unsynced_ = false;
};

}  // namespace vtrain::test
