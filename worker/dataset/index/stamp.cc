#include "worker/dataset/index/stamp.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include <absl/strings/strip.h>

#include "common/file_system.h"
#include "common/path_roots.h"
#include "common/progress.h"
#include "common/random_key.h"
#include "common/status.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {
namespace {

absl::Status LastError() {
  if (errno == ENOENT) return absl::NotFoundError("it does not exist");
  return absl::ErrnoToStatus(errno, "it cannot be read");
}

absl::StatusOr<uint64_t> StampOfFile(const std::string& path) {
  struct stat file{};
  if (stat(path.c_str(), &file) != 0) return LastError();
  if (!S_ISREG(file.st_mode)) return Damaged("it is not a regular file");
  // Most files plainly are readable, which saves a system call.
  static const uid_t user = geteuid();
  const mode_t needed = file.st_uid == user ? S_IRUSR : S_IRGRP | S_IROTH;
  if ((file.st_mode & needed) != needed && access(path.c_str(), R_OK) != 0) return LastError();
  return RandomKey(file.st_size).With(file.st_mtim.tv_sec).With(file.st_mtim.tv_nsec).value();
}

// A folder's own time misses a frame that is rewritten in place.
absl::StatusOr<uint64_t> StampOfFolder(const std::string& path) {
  VT_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> entries, ListFolder(path));
  if (entries.empty() && !Exists(path)) return LastError();
  RandomKey stamp(entries.size());
  for (const std::filesystem::path& entry : entries) {
    progress::Tick();
    // It may be no frame at all; that is for the decoder to say, once more if its state changes.
    const uint64_t frame = StampOf({.path = entry}).value_or(0);
    stamp = stamp.With(entry.filename().native()).With(frame);
  }
  return stamp.value();
}

}  // namespace

absl::StatusOr<uint64_t> StampOf(const media::Location& location) {
  if (const absl::Status access = CheckAccess(location.path, Access::kRead); !access.ok()) {
    return absl::PermissionDeniedError(
        absl::StrCat("it", absl::StripPrefix(access.message(), location.path)));
  }
  if (location.kind == media::Location::Kind::kFrameFolder) return StampOfFolder(location.path);
  const std::optional<media::Annotations> annotations = media::AnnotationsOf(location.kind);
  if (!annotations) return StampOfFile(location.path);
  VT_ASSIGN_OR_RETURN(const uint64_t frames, StampOfFolder(location.path));
  // The decoder names the frames whose files are missing.
  return RandomKey(frames).With(StampOfFolder(annotations->In(location.path)).value_or(0)).value();
}

}  // namespace vtrain::dataset
