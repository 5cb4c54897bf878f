// A job's output folder; docs/run-folder.md describes it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"

namespace vtrain::checkpoint {

// "step-00000100".
std::string StepName(int64_t step);

// Only reads.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path root) : root_(std::move(root)) {}

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path Checkpoint(int64_t step) const {
    return root_ / "checkpoints" / StepName(step);
  }
  // Where an attempt builds what it is going to commit.
  std::filesystem::path Staging(int64_t attempt) const;
  // Ascending.
  absl::StatusOr<std::vector<int64_t>> CheckpointSteps() const;

  // Refuses a path where training would fail to write, or would disturb someone's files.
  absl::Status CheckUsable() const;
  // UNAVAILABLE while an attempt holds the folder.
  absl::Status CheckIdle() const;

 private:
  std::filesystem::path root_;
};

// The coordinator's job for which a rank 0 works. Without a coordinator, the id is "".
struct Claimant {
  std::string job_id;
  int attempt = 0;  // The job's own count, not the run folder's.
};

// The right to write to a run folder. Whatever enters or leaves the folder passes through
// attempts/N. Claiming renames the earlier attempts' folders, so a stale one can change nothing
// even where file locks do not reach it.
class Attempt {
 public:
  // UNAVAILABLE while another attempt holds the folder, unless that is an earlier one of the same
  // job, which its coordinator must have given up.
  static absl::StatusOr<Attempt> Claim(FileSystem& files, const RunFolder& run,
                                       const Claimant& claimant = {});

  int number() const { return number_; }
  const RunFolder& run() const { return run_; }
  FileSystem& files() const { return *files_; }

  // Where to build `name` before it is committed.
  std::filesystem::path Staged(std::string_view name) const;
  // Moves a staged file or folder to `destination`, atomically and durably.
  absl::Status Commit(std::string_view name, const std::filesystem::path& destination) const;
  absl::Status CommitFile(const std::filesystem::path& destination,
                          std::string_view contents) const;

  // Deletes a folder so that nobody sees half of it.
  absl::Status Remove(const std::filesystem::path& path) const;
  // Renames `path` to `new_name`, with a number added if that is taken, and returns the new path.
  absl::StatusOr<std::filesystem::path> SetAside(const std::filesystem::path& path,
                                                 const std::string& new_name) const;
  // Keeps a file in the attempt's own folder, for the record.
  absl::Status Keep(std::string_view name, std::string_view contents) const;

 private:
  Attempt(FileSystem& files, RunFolder run, int number, FileDescriptor lock)
      : files_(&files), run_(std::move(run)), number_(number), lock_(std::move(lock)) {}

  std::filesystem::path Folder() const;

  FileSystem* files_;
  RunFolder run_;
  int number_;
  FileDescriptor lock_;
};

}  // namespace vtrain::checkpoint
