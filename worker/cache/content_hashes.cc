#include "worker/cache/content_hashes.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <utility>
#include <vector>

#include "common/file_descriptor.h"
#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/cache/digest.h"
#include "worker/media/location_kinds.h"

namespace vtrain::cache {
namespace {

namespace fs = std::filesystem;
using Kind = media::Location::Kind;

absl::StatusOr<std::vector<fs::path>> FilesOf(const media::Location& source) {
  VT_RETURN_IF_ERROR(CheckAccess(source.path, Access::kRead));
  if (source.kind != Kind::kFrameFolder) return std::vector<fs::path>{source.path};
  VT_ASSIGN_OR_RETURN(std::vector<fs::path> files, ListFolder(source.path));
  std::erase_if(files, [](const fs::path& file) {
    return file.filename().native().starts_with('.') || IsFolder(file);
  });
  return files;
}

// With the time of the last change of state, which a copy that keeps the times cannot set.
absl::StatusOr<std::string> Stamp(const std::vector<fs::path>& files) {
  std::string stamps;
  for (const fs::path& path : files) {
    struct stat file{};
    if (stat(path.c_str(), &file) != 0) {
      return absl::ErrnoToStatus(errno, "cannot read " + path.string());
    }
    if (!S_ISREG(file.st_mode)) return Damaged(path.string(), " is not a regular file");
    absl::StrAppend(&stamps, path.filename().native(), "/", file.st_size, " ", file.st_mtim.tv_sec,
                    " ", file.st_mtim.tv_nsec, " ", file.st_ctim.tv_sec, " ", file.st_ctim.tv_nsec,
                    "/");
  }
  return Digest({stamps});
}

// Cuts the piece where the last of the rows ends, and counts those that it has off.
void KeepRows(std::string& piece, int64_t& rows) {
  size_t end = 0;
  for (; rows > 0; --rows, ++end) {
    end = piece.find('\n', end);
    if (end == std::string::npos) return;
  }
  piece.resize(end);
}

absl::StatusOr<std::string> Hash(const media::Location& source, const std::vector<fs::path>& files,
                                 const ContentHashes::Cancelled& cancelled) {
  const bool by_rows = source.kind == Kind::kEncodedRows;
  const int64_t piece_bytes = by_rows ? 1 << 16 : 1 << 20;
  int64_t rows = source.size;
  const int64_t end = source.kind == Kind::kByteRange ? source.offset + source.size
                                                      : std::numeric_limits<int64_t>::max();
  std::string digest = Digest({});
  for (const fs::path& path : files) {
    // Names decide the order of frames.
    if (source.kind == Kind::kFrameFolder) digest = Digest({digest, path.filename().native(), ""});
    VT_ASSIGN_OR_RETURN(const FileDescriptor file, FileDescriptor::Open(path, O_RDONLY));
    for (int64_t at = source.offset; at < end; at += piece_bytes, progress::Tick()) {
      if (cancelled && cancelled()) return absl::CancelledError("stopped before training");
      VT_ASSIGN_OR_RETURN(std::string piece, file.ReadAt(at, std::min(piece_bytes, end - at)));
      if (by_rows) KeepRows(piece, rows);
      if (!piece.empty()) digest = Digest({digest, piece});
      if (std::ssize(piece) < piece_bytes) break;
    }
  }
  return digest;
}

}  // namespace

absl::StatusOr<std::string> ContentHashes::Of(const media::Location& location,
                                              const Cancelled& cancelled) {
  if (location.kind == Kind::kTableCell) {
    // Only vt-data can read a cell.
    VT_ASSIGN_OR_RETURN(const std::string table, Remembered({.path = location.path}, cancelled));
    return Digest({table, location.column, absl::StrCat(location.offset)});
  }
  if (!media::IsSequence(location.kind)) return Remembered(location, cancelled);
  const std::string fps = ShortestDecimal(location.frames_fps);
  if (location.kind == Kind::kStrip) {
    VT_ASSIGN_OR_RETURN(const std::string image, Remembered({.path = location.path}, cancelled));
    return Digest({image, fps, "strip", absl::StrCat(location.size)});
  }
  if (const std::optional<media::Annotations> annotations = media::AnnotationsOf(location.kind)) {
    // The frames give the order and the sizes.
    VT_ASSIGN_OR_RETURN(const std::string frames,
                        Remembered({Kind::kFrameFolder, location.path}, cancelled));
    VT_ASSIGN_OR_RETURN(
        const std::string own,
        Remembered({Kind::kFrameFolder, annotations->In(location.path)}, cancelled));
    return Digest({frames, fps, annotations->folder, own});
  }
  VT_ASSIGN_OR_RETURN(const std::string content, Remembered(location, cancelled));
  return Digest({content, fps});
}

absl::StatusOr<std::string> ContentHashes::Remembered(const media::Location& source,
                                                      const Cancelled& cancelled) {
  const std::string place = Digest({source.path, absl::StrCat(source.offset, " ", source.size)});
  std::unique_lock all(mutex_);
  Known& known = known_[place];
  all.unlock();
  const std::scoped_lock lock(known.mutex);
  // Before the file is read, so that a change meanwhile outdates the record.
  VT_ASSIGN_OR_RETURN(const std::vector<fs::path> files, FilesOf(source));
  VT_ASSIGN_OR_RETURN(const std::string stamp, Stamp(files));
  if (stamp == known.stamp) return known.content;
  const std::string name = Spread("hashes", place);
  // Machines that have their own copies at one path take turns at the other record.
  const std::string stamped_name = Spread("hashes", Digest({place, stamp}));
  if (const std::string record = store_.Read(name).value_or(""); record.size() == 2 * kDigestSize) {
    known.stamp = record.substr(0, kDigestSize);
    known.content = record.substr(kDigestSize);
    if (stamp == known.stamp) return known.content;
  }
  if (std::string record = store_.Read(stamped_name).value_or(""); record.size() == kDigestSize) {
    known.stamp = stamp;
    known.content = std::move(record);
    return known.content;
  }
  VT_ASSIGN_OR_RETURN(const std::string content, Hash(source, files, cancelled));
  if (!known.content.empty() && content != known.content) ++changed_;
  known.stamp = stamp;
  known.content = content;
  // Without the records, the next run only reads the file again.
  store_.Write(stamped_name, content).IgnoreError();
  store_.Write(name, stamp + content).IgnoreError();
  return content;
}

}  // namespace vtrain::cache
