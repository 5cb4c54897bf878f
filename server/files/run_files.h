#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "common/path_roots.h"
#include "vtrain/v1/job_service.pb.h"

namespace vtrain::server {

// Reads a run folder for a client. Its owner may have put any link in it, at any moment, so what
// counts is where a file is once it is open.
class RunFiles {
 public:
  struct File {
    FileDescriptor descriptor;
    v1::Artifact artifact;
  };

  // The folder need not exist yet.
  static absl::StatusOr<RunFiles> Open(const std::filesystem::path& output, const PathRoots& roots);

  // A regular file. `path` is relative to the folder, or absolute.
  absl::StatusOr<File> OpenFile(const std::string& path) const;
  absl::StatusOr<v1::ListArtifactsResponse> List(const v1::ListArtifactsRequest& request) const;
  absl::StatusOr<v1::ListCheckpointsResponse> Checkpoints() const;
  // The names in one of its folders, sorted; none if there is no such folder.
  absl::StatusOr<std::vector<std::string>> Names(const std::filesystem::path& folder) const;

 private:
  RunFiles(std::filesystem::path output, std::filesystem::path resolved)
      : output_(std::move(output)), resolved_(std::move(resolved)) {}

  // A descriptor that only names the place, and opens no device or pipe.
  absl::StatusOr<FileDescriptor> Locate(const std::filesystem::path& relative) const;
  absl::StatusOr<std::filesystem::path> Relative(const std::string& path) const;
  // Adds the files at or below `path` that sort after `after`, until there are `limit`.
  absl::Status Walk(const std::filesystem::path& path, const std::filesystem::path& after,
                    size_t limit, std::vector<v1::Artifact>& found) const;

  std::filesystem::path output_;
  std::filesystem::path resolved_;
};

}  // namespace vtrain::server
