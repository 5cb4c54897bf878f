#include "worker/media/media_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "common/status.h"
#include "worker/media/annotations.h"
#include "worker/media/encoded_rows.h"
#include "worker/media/strip.h"
#include "worker/media/video.h"

namespace vtrain::media {

absl::StatusOr<Info> MediaReader::Probe(const Location& location) {
  VT_ASSIGN_OR_RETURN(Footage* const footage, Find(location));
  return footage->Probe();
}

absl::Status MediaReader::Decode(const Location& location, const Window& window, uint8_t* rgb) {
  VT_ASSIGN_OR_RETURN(Footage* const footage, Find(location));
  return footage->Decode(window, rgb);
}

absl::StatusOr<Footage*> MediaReader::Find(const Location& location) {
  struct stat file{};
  if (stat(location.path.c_str(), &file) != 0) return OpenError(errno);
  Entry entry{
      location,
      {static_cast<int64_t>(file.st_ino), file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec}};
  if (const auto known = std::ranges::find(recent_, location, &Entry::location);
      known != recent_.end()) {
    if (known->version == entry.version) entry.footage = std::move(known->footage);
    recent_.erase(known);
  }
  MakeRoom();
  if (entry.footage == nullptr) {
    VT_ASSIGN_OR_RETURN(entry.footage, Open(location));
  }
  return recent_.emplace_front(std::move(entry)).footage.get();
}

void MediaReader::MakeRoom() {
  constexpr int kMostFiles = 32;
  constexpr int64_t kMostBytes = 64 << 20;
  auto entry = recent_.begin();
  for (int64_t files = 1, bytes = 0; entry != recent_.end() && files < kMostFiles; ++files) {
    bytes += entry->footage->Rest();
    if (bytes > kMostBytes) break;
    ++entry;
  }
  recent_.erase(entry, recent_.end());
}

absl::StatusOr<std::unique_ptr<Footage>> MediaReader::Open(const Location& location) const {
  switch (location.kind) {
    case Location::Kind::kFrameFolder:
      return OpenFrameFolder(location.path, location.frames_fps, may_read_);
    case Location::Kind::kStrip:
      return OpenStrip(location);
    case Location::Kind::kEncodedRows:
      return OpenEncodedRows(location, may_read_);
    case Location::Kind::kSkeletons:
    case Location::Kind::kLabelledMasks:
      return OpenAnnotations(location, may_read_);
    default:
      VT_ASSIGN_OR_RETURN(Input input, OpenInput(location));
      return OpenVideo(std::move(input));
  }
}

absl::StatusOr<Input> MediaReader::OpenInput(const Location& location) const {
  if (location.kind == Location::Kind::kFile) return Input::OfFile(location.path);
  if (location.kind == Location::Kind::kByteRange) {
    return Input::OfRange(location.path, location.offset, location.size);
  }
  if (!read_cell_) return absl::InternalError("this decoder cannot read tables");
  absl::StatusOr<std::string> bytes = read_cell_(location);
  if (bytes.ok()) return Input::OfBytes(*std::move(bytes));
  const absl::Status& error = bytes.status();
  return absl::IsNotFound(error) || absl::IsPermissionDenied(error) ? error
                                                                    : Damaged(error.message());
}

}  // namespace vtrain::media
