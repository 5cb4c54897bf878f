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
constexpr const char* kLock = ".lock";
constexpr const char* kClaim = "claim.txt";

absl::StatusOr<FileDescriptor> Lock(const fs::path& root) {
  absl::StatusOr<FileDescriptor> lock = LockFile(root / kAttempts / kLock);
  if (!absl::IsUnavailable(lock.status())) return lock;
  return absl::UnavailableError(root.string() + " is in use by a running job");
}

bool Supersedes(const Claimant& claimant, const fs::path& holder) {
  const std::string claim = ReadFile(holder / kClaim).value_or("");
  std::string_view rest = claim;
  int attempt = 0;
  return !claimant.job_id.empty() && absl::ConsumePrefix(&rest, claimant.job_id + " ") &&
         absl::SimpleAtoi(rest, &attempt) && attempt < claimant.attempt;
}

// The holder is left with the lock of a file that has no name, and other jobs meet the new one.
absl::StatusOr<FileDescriptor> ReplaceLock(FileSystem& files, const fs::path& own_folder) {
  VT_ASSIGN_OR_RETURN(FileDescriptor lock, LockFile(own_folder / kLock));
  VT_RETURN_IF_ERROR(files.Rename(own_folder / kLock, own_folder.parent_path() / kLock));
  return lock;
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

absl::StatusOr<Attempt> Attempt::Claim(FileSystem& files, const RunFolder& run,
                                       const Claimant& claimant) {
  const fs::path attempts = run.root() / kAttempts;
  VT_RETURN_IF_ERROR(files.EnsureFolder(attempts));
  absl::StatusOr<FileDescriptor> lock = Lock(run.root());
  if (!absl::IsUnavailable(lock.status())) VT_RETURN_IF_ERROR(lock.status());
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> entries, ListFolder(attempts));
  int last = 0;
  std::vector<fs::path> earlier;
  for (const fs::path& entry : entries) {
    if (int number = 0; absl::SimpleAtoi(entry.stem().string(), &number)) {
      last = std::max(last, number);
      earlier.push_back(entry);
    }
  }
  if (!lock.ok() && !Supersedes(claimant, attempts / std::to_string(last))) return lock.status();
  // Of two that come this far at once, only one can make the folder.
  const fs::path own = attempts / std::to_string(last + 1);
  VT_RETURN_IF_ERROR(files.MakeFolder(own));
  if (!claimant.job_id.empty()) {
    VT_RETURN_IF_ERROR(
        files.WriteFile(own / kClaim, absl::StrCat(claimant.job_id, " ", claimant.attempt, "\n")));
  }
  if (!lock.ok()) lock = ReplaceLock(files, own);
  if (!lock.ok()) return lock.status();
  for (const fs::path& folder : earlier) {
    const fs::path ended = fs::path(folder).replace_extension(".ended");
    if (folder != ended) VT_RETURN_IF_ERROR(files.Rename(folder, ended));
    VT_RETURN_IF_ERROR(files.RemoveAll(ended / kStaging));
  }
  VT_RETURN_IF_ERROR(files.MakeFolder(own / kStaging));
  VT_RETURN_IF_ERROR(files.SyncFolder(attempts));
  return Attempt(files, run, last + 1, *std::move(lock));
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
