#include "server/files/run_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::server {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostInPage = 1000;

fs::path PathOf(const FileDescriptor& file) {
  return absl::StrCat("/proc/self/fd/", file.number());
}

struct stat StatusOf(const FileDescriptor& file) {
  struct stat status{};
  fstat(file.number(), &status);
  return status;
}

v1::Artifact ArtifactOf(const fs::path& relative, const struct stat& status) {
  v1::Artifact artifact;
  artifact.set_path(ValidUtf8(relative.string()));
  artifact.set_bytes(status.st_size);
  artifact.mutable_time()->set_seconds(status.st_mtim.tv_sec);
  artifact.mutable_time()->set_nanos(static_cast<int32_t>(status.st_mtim.tv_nsec));
  return artifact;
}

absl::Status Outside(const fs::path& path) {
  return absl::PermissionDeniedError(path.string() + " leads outside the job's run folder");
}

}  // namespace

absl::StatusOr<RunFiles> RunFiles::Open(const fs::path& output, const PathRoots& roots) {
  std::error_code error;
  fs::path resolved = fs::weakly_canonical(output, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read " + output.string());
  VT_RETURN_IF_ERROR(roots.Check(resolved, Access::kWrite));
  return RunFiles(output, std::move(resolved));
}

absl::StatusOr<fs::path> RunFiles::Relative(const std::string& path) const {
  fs::path relative = fs::path(path).lexically_normal();
  if (relative.is_absolute()) relative = relative.lexically_relative(output_.lexically_normal());
  if (!relative.has_filename()) relative = relative.parent_path();
  if (path.find('\0') != std::string::npos || (!relative.empty() && *relative.begin() == "..")) {
    return Outside(path);
  }
  return relative == "." ? fs::path() : relative;
}

absl::StatusOr<FileDescriptor> RunFiles::Locate(const fs::path& relative) const {
  absl::StatusOr<FileDescriptor> place = FileDescriptor::Open(resolved_ / relative, O_PATH);
  if (!place.ok()) {
    return absl::NotFoundError(absl::StrCat("the job's run folder has no ", relative.string()));
  }
  std::error_code error;
  if (!IsWithin(fs::read_symlink(PathOf(*place), error), resolved_)) return Outside(relative);
  return place;
}

absl::StatusOr<RunFiles::File> RunFiles::OpenFile(const std::string& path) const {
  VT_ASSIGN_OR_RETURN(const fs::path relative, Relative(path));
  VT_ASSIGN_OR_RETURN(const FileDescriptor place, Locate(relative));
  const struct stat status = StatusOf(place);
  if (!S_ISREG(status.st_mode)) return Invalid("'", path, "' is not a file");
  VT_ASSIGN_OR_RETURN(FileDescriptor file,
                      About(path, FileDescriptor::Open(PathOf(place), O_RDONLY)));
  return File{std::move(file), ArtifactOf(relative, status)};
}

absl::StatusOr<std::vector<std::string>> RunFiles::Names(const fs::path& folder) const {
  std::vector<std::string> names;
  const absl::StatusOr<FileDescriptor> place = Locate(folder);
  if (absl::IsNotFound(place.status())) return names;
  VT_RETURN_IF_ERROR(place.status());
  VT_ASSIGN_OR_RETURN(const auto entries, About(folder.string(), ListFolder(PathOf(*place))));
  for (const fs::path& entry : entries) names.push_back(entry.filename());
  return names;
}

absl::Status RunFiles::Walk(const fs::path& path, const fs::path& after, size_t limit,
                            std::vector<v1::Artifact>& found) const {
  VT_ASSIGN_OR_RETURN(const FileDescriptor place, Locate(path));
  const struct stat status = StatusOf(place);
  if (S_ISREG(status.st_mode) && path > after) found.push_back(ArtifactOf(path, status));
  if (!S_ISDIR(status.st_mode)) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names(path));
  for (const std::string& name : names) {
    const fs::path entry = path / name;
    std::error_code error;
    // Links are left out, as are what is half written and what the API could not name.
    if (found.size() >= limit || (entry < after && !IsWithin(after, entry)) || name == ".lock" ||
        (name == "staging" && IsWithin(entry, "attempts")) || ValidUtf8(name) != name ||
        fs::is_symlink(resolved_ / entry, error)) {
      continue;
    }
    // A running job removes files.
    const absl::Status walked = Walk(entry, after, limit, found);
    if (!absl::IsNotFound(walked)) VT_RETURN_IF_ERROR(walked);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ListArtifactsResponse> RunFiles::List(
    const v1::ListArtifactsRequest& request) const {
  if (request.page_size() < 0) return Invalid("page_size: must not be negative");
  const size_t size =
      request.page_size() == 0 ? kMostInPage : std::min<size_t>(request.page_size(), kMostInPage);
  VT_ASSIGN_OR_RETURN(const fs::path start, Relative(request.path()));
  v1::ListArtifactsResponse page;
  if (start.empty() && !Exists(resolved_)) return page;
  std::vector<v1::Artifact> found;
  VT_RETURN_IF_ERROR(Walk(start, request.page_token(), size + 1, found));
  if (found.size() > size) {
    found.pop_back();
    page.set_next_page_token(found.back().path());
  }
  page.mutable_artifacts()->Add(found.begin(), found.end());
  return page;
}

absl::StatusOr<v1::ListCheckpointsResponse> RunFiles::Checkpoints() const {
  VT_ASSIGN_OR_RETURN(const std::vector<std::string> names, Names("checkpoints"));
  v1::ListCheckpointsResponse response;
  for (const std::string& name : names) {
    const fs::path folder = fs::path("checkpoints") / name;
    std::vector<v1::Artifact> files;
    int step = 0;
    if (!absl::SimpleAtoi(absl::StripPrefix(name, "step-"), &step) ||
        name != absl::StrFormat("step-%08d", step) || !Walk(folder, {}, SIZE_MAX, files).ok()) {
      continue;
    }
    v1::StoredCheckpoint& checkpoint = *response.add_checkpoints();
    checkpoint.set_step(step);
    checkpoint.set_path(output_ / folder);
    for (const v1::Artifact& file : files) {
      checkpoint.set_bytes(checkpoint.bytes() + file.bytes());
      if (file.path().ends_with("/manifest.json")) *checkpoint.mutable_time() = file.time();
    }
  }
  return response;
}

}  // namespace vtrain::server
