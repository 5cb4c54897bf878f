#include "common/file_system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "common/file_descriptor.h"
#include "common/path_roots.h"
#include "common/status.h"

namespace vtrain {
namespace {

namespace fs = std::filesystem;

class DiskFile final : public WritableFile {
 public:
  explicit DiskFile(FileDescriptor file) : file_(std::move(file)) {}
  absl::Status Append(std::string_view bytes) override { return file_.Write(bytes); }
  absl::Status Sync() override { return file_.Sync(); }

 private:
  FileDescriptor file_;
};

absl::Status Outcome(int error, std::string_view action, const fs::path& path) {
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path.string()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<WritableFile>> FileSystem::Open(const fs::path& path, Mode mode) {
  const int flags = O_WRONLY | O_CREAT | (mode == Mode::kAppend ? O_APPEND : O_TRUNC);
  VT_ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, flags));
  return std::make_unique<DiskFile>(std::move(file));
}

absl::Status FileSystem::MakeFolder(const fs::path& path) {
  VT_RETURN_IF_ERROR(CheckAccess(path, Access::kMakeFolder));
  return Outcome(mkdir(path.c_str(), 0777) == 0 ? 0 : errno, "create", path);
}

absl::Status FileSystem::Rename(const fs::path& from, const fs::path& to) {
  for (const fs::path& path : {from, to}) {
    VT_RETURN_IF_ERROR(CheckAccess(path.parent_path(), Access::kWrite));
  }
  std::error_code error;
  fs::rename(from, to, error);
  return Outcome(error.value(), absl::StrCat("move ", from.string(), " to"), to);
}

absl::Status FileSystem::SyncFolder(const fs::path& path) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor folder, FileDescriptor::Open(path, O_DIRECTORY));
  return folder.Sync();
}

absl::Status FileSystem::RemoveAll(const fs::path& path) {
  VT_RETURN_IF_ERROR(CheckAccess(path.parent_path(), Access::kWrite));
  std::error_code error;
  fs::remove_all(path, error);
  return Outcome(error.value(), "remove", path);
}

absl::Status FileSystem::EnsureFolder(const fs::path& path) {
  if (IsFolder(path)) return absl::OkStatus();
  const fs::path parent = fs::absolute(path).parent_path();
  VT_RETURN_IF_ERROR(EnsureFolder(parent));
  if (const absl::Status made = MakeFolder(path); !IsFolder(path)) return made;
  return SyncFolder(parent);
}

absl::Status FileSystem::WriteFile(const fs::path& path, std::string_view contents) {
  VT_ASSIGN_OR_RETURN(const auto file, Open(path, Mode::kReplace));
  VT_RETURN_IF_ERROR(file->Append(contents));
  return file->Sync();
}

absl::Status FileSystem::Publish(const fs::path& from, const fs::path& to) {
  VT_RETURN_IF_ERROR(Rename(from, to));
  return SyncFolder(to.parent_path());
}

bool Exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

absl::StatusOr<std::vector<fs::path>> ListFolder(const fs::path& path) {
  VT_RETURN_IF_ERROR(CheckAccess(path, Access::kRead));
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(path, error); !error && it != end(it); it.increment(error)) {
    entries.push_back(it->path());
  }
  if (error.value() != ENOENT) VT_RETURN_IF_ERROR(Outcome(error.value(), "list", path));
  std::ranges::sort(entries);
  return entries;
}

}  // namespace vtrain
