#include "client/download.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::client {
namespace {

namespace fs = std::filesystem;

// Without "." or a slash at the end, and with ".." only at the start.
fs::path Tidy(const fs::path& path) {
  const fs::path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

// The way from `folder` down to `path`: "." if they are the same, and empty if there is none.
fs::path Below(const fs::path& folder, const fs::path& path) {
  const fs::path way = Tidy(path).lexically_relative(Tidy(folder));
  // The system would read a name only up to a NUL, and "..\0" as "..".
  const bool escapes = way.empty() || *way.begin() == ".." || absl::StrContains(way.native(), '\0');
  return escapes ? fs::path() : way;
}

absl::Status CheckFree(const fs::path& target) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(target, error))) return absl::OkStatus();
  return absl::AlreadyExistsError(target.string() +
                                  " already exists; remove it, or give another destination");
}

absl::Status MoveWithoutReplacing(const fs::path& from, const fs::path& to) {
  FileSystem disk;
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) {
    return disk.SyncFolder(to.parent_path());
  }
  // NFS lacks that flag.
  VT_RETURN_IF_ERROR(CheckFree(to));
  return disk.Publish(from, to);
}

absl::StatusOr<v1::Artifact> Fetch(const JobClient& client, const std::string& id,
                                   const std::string& path, const fs::path& copy,
                                   const StreamOptions& options) {
  FileSystem disk;
  VT_RETURN_IF_ERROR(disk.EnsureFolder(copy.parent_path()));
  VT_ASSIGN_OR_RETURN(const auto file, FileDescriptor::Open(copy, O_WRONLY | O_CREAT | O_EXCL));
  const auto write = [&](std::string_view bytes) { return file.Write(bytes); };
  VT_ASSIGN_OR_RETURN(v1::Artifact artifact, client.ReadArtifact(id, path, write, options));
  VT_RETURN_IF_ERROR(file.Sync());
  VT_RETURN_IF_ERROR(disk.SyncFolder(copy.parent_path()));
  return artifact;
}

}  // namespace

absl::StatusOr<Downloaded> Download(const JobClient& client, const std::string& id,
                                    const std::string& path, const fs::path& destination,
                                    const StreamOptions& options) {
  VT_ASSIGN_OR_RETURN(const v1::Job job, client.Get(id));
  const fs::path source = Below(path.starts_with('/') ? job.spec().output() : ".", path);
  if (source.empty()) return Invalid("'", path, "' is not within the job's run folder");
  const bool whole_run = source == ".";
  fs::path target = fs::absolute(destination.empty() ? "." : destination);
  if (IsFolder(target) || !target.has_filename()) target /= whole_run ? "run" : source.filename();
  VT_RETURN_IF_ERROR(CheckFree(target));
  VT_ASSIGN_OR_RETURN(const auto listed,
                      client.ListArtifacts(job.id(), whole_run ? "" : source.string()));
  if (listed.empty()) return absl::NotFoundError("the run folder has no files at '" + path + "'");

  FileSystem disk;
  VT_RETURN_IF_ERROR(disk.EnsureFolder(target.parent_path()));
  std::string scratch = target.parent_path() / ".vtrain-download-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) {
    return absl::ErrnoToStatus(errno, "cannot write in " + target.parent_path().string());
  }
  const absl::Cleanup remove_scratch = [&] { disk.RemoveAll(scratch).IgnoreError(); };
  const fs::path draft = fs::path(scratch) / target.filename();
  Downloaded downloaded;
  for (const v1::Artifact& artifact : listed) {
    const fs::path way = Below(source, artifact.path());
    if (way.empty()) {
      return Damaged("the server listed '", artifact.path(), "', which is not within '", path, "'");
    }
    const fs::path copy = way == "." ? draft : draft / way;
    VT_ASSIGN_OR_RETURN(downloaded.files.emplace_back(),
                        Fetch(client, job.id(), artifact.path(), copy, options));
  }
  VT_RETURN_IF_ERROR(MoveWithoutReplacing(draft, target));
  downloaded.path = fs::canonical(target);
  return downloaded;
}

}  // namespace vtrain::client
