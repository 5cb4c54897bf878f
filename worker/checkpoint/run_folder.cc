#include "worker/checkpoint/run_folder.h"

#include <unistd.h>

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/strip.h>

#include "common/status.h"

namespace vtrain::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* kAttempts = "attempts";
constexpr const char* kStaging = "staging";

absl::StatusOr<FileDescriptor> Lock(const fs::path& root) {
  absl::StatusOr<FileDescriptor> lock = LockFile(root / kAttempts / ".lock");
  if (!absl::IsUnavailable(lock.status())) return lock;
  return absl::UnavailableError(root.string() + " is in use by a running job");
}

}  // namespace

std::string StepName(int64_t step) { return absl::StrFormat("step-%08d", step); }

fs::path RunFolder::Staging(int64_t attempt) const {
  return root_ / kAttempts / std::to_string(attempt) / kStaging;
}

absl::StatusOr<std::vector<int64_t>> RunFolder::CheckpointSteps() const {
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(root_ / "checkpoints"));
  std::vector<int64_t> steps;
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    int64_t step = 0;
    if (absl::SimpleAtoi(absl::StripPrefix(name, "step-"), &step) && name == StepName(step)) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps);
  return steps;
}

absl::Status RunFolder::CheckUsable() const {
  fs::path existing = root_;
  while (!Exists(existing)) existing = existing.parent_path();
  if (!IsFolder(existing)) return Invalid(existing.string(), " is a file, not a folder");
  if (access(existing.c_str(), W_OK) != 0) return Invalid("cannot write to ", existing.string());
  if (!IsFolder(root_ / kAttempts)) {
    VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(root_));
    for (const fs::path& entry : entries) {
      const std::string name = entry.filename();
      if (name.starts_with('.') || name == "lost+found") continue;
      return Invalid(root_.string(), " holds files (", name,
                     ") but no vtrain run; choose a new or empty folder");
    }
  }
  VT_ASSIGN_OR_RETURN(const std::vector<int64_t> steps, CheckpointSteps());
  if (steps.empty() && Exists(root_ / "final")) {
    return Invalid(root_.string(), " holds a trained model but no checkpoint to resume from; ",
                   "choose another folder");
  }
  return absl::OkStatus();
}

absl::Status RunFolder::CheckIdle() const {
  return IsFolder(root_ / kAttempts) ? Lock(root_).status() : absl::OkStatus();
}

absl::StatusOr<Attempt> Attempt::Claim(FileSystem& files, const RunFolder& run) {
  const fs::path attempts = run.root() / kAttempts;
  VT_RETURN_IF_ERROR(files.EnsureFolder(attempts));
  VT_ASSIGN_OR_RETURN(FileDescriptor lock, Lock(run.root()));
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(attempts));
  int last = 0;
  std::vector<fs::path> earlier;
  for (const fs::path& entry : entries) {
    if (int number = 0; absl::SimpleAtoi(entry.stem().string(), &number)) {
      last = std::max(last, number);
      earlier.push_back(entry);
    }
  }
  Attempt attempt(files, run, last + 1, std::move(lock));
  VT_RETURN_IF_ERROR(files.MakeFolder(attempt.Folder()));
  for (const fs::path& folder : earlier) {
    const fs::path ended = fs::path(folder).replace_extension(".ended");
    if (folder != ended) VT_RETURN_IF_ERROR(files.Rename(folder, ended));
    VT_RETURN_IF_ERROR(files.RemoveAll(ended / kStaging));
  }
  VT_RETURN_IF_ERROR(files.MakeFolder(attempt.Folder() / kStaging));
  VT_RETURN_IF_ERROR(files.SyncFolder(attempts));
  return attempt;
}

fs::path Attempt::Folder() const { return run_.root() / kAttempts / std::to_string(number_); }

fs::path Attempt::Staged(std::string_view name) const { return run_.Staging(number_) / name; }

absl::Status Attempt::Commit(std::string_view name, const fs::path& destination) const {
  if (IsFolder(Staged(name))) VT_RETURN_IF_ERROR(files_->SyncFolder(Staged(name)));
  VT_RETURN_IF_ERROR(files_->EnsureFolder(destination.parent_path()));
  return files_->Publish(Staged(name), destination);
}

absl::Status Attempt::CommitFile(const fs::path& destination, std::string_view contents) const {
  const std::string name = destination.filename();
  VT_RETURN_IF_ERROR(files_->WriteFile(Staged(name), contents));
  return Commit(name, destination);
}

absl::Status Attempt::Remove(const fs::path& path) const {
  const fs::path doomed = Staged("removing-" + path.filename().string());
  VT_RETURN_IF_ERROR(files_->Rename(path, doomed));
  return files_->RemoveAll(doomed);
}

absl::StatusOr<fs::path> Attempt::SetAside(const fs::path& path,
                                           const std::string& new_name) const {
  // Not by way of the staging folder, which a crash would cause to be emptied.
  if (!IsFolder(Folder())) return absl::AbortedError("a newer attempt has taken over this run");
  fs::path aside = path.parent_path() / new_name;
  for (int i = 2; Exists(aside); ++i) aside.replace_filename(absl::StrCat(new_name, "-", i));
  VT_RETURN_IF_ERROR(files_->Publish(path, aside));
  return aside;
}

absl::Status Attempt::Keep(std::string_view name, std::string_view contents) const {
  return files_->WriteFile(Folder() / name, contents);
}

}  // namespace vtrain::checkpoint
