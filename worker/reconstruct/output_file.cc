#include "worker/reconstruct/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

#include <absl/strings/ascii.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"

namespace vtrain::reconstruct {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> unfinished = nullptr;

// One chunk can take minutes, so this does not wait for a place to stop.
void RemoveAndDie(int signal) {
  if (const char* path = unfinished.load()) unlink(path);
  std::signal(signal, SIG_DFL);
  raise(signal);
}

bool HasExtension(const fs::path& path, std::string_view extension) {
  return absl::AsciiStrToLower(path.extension().string()) == extension;
}

absl::Status RenameWithoutReplacing(const fs::path& from, const fs::path& to) {
  if (renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0)
    return absl::OkStatus();
  // NFS lacks that flag, and some mounts of object stores lack links too.
  if (errno != EEXIST && link(from.c_str(), to.c_str()) == 0) return absl::OkStatus();
  if (errno == EEXIST || Exists(to)) return Invalid(to.string(), " already exists");
  return FileSystem().Rename(from, to);
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const fs::path& path, int64_t frames,
                                                               double fps) {
  if (!HasExtension(path, ".mp4") && !HasExtension(path, ".png")) {
    return Invalid("--output: the name must end in .mp4 or .png");
  }
  if (HasExtension(path, ".png") && frames > 1) {
    return Invalid("--output: a PNG holds one frame; name an .mp4, or add --frames 1");
  }
  if (std::error_code unknown; fs::exists(fs::symlink_status(path, unknown))) {
    return Invalid(path.string(), " already exists");
  }
  auto file = std::make_unique<OutputFile>(path, fps);
  VT_RETURN_IF_ERROR(About(
      "--output", FileDescriptor::Open(file->partial_, O_WRONLY | O_CREAT | O_EXCL).status()));
  return file;
}

OutputFile::OutputFile(const fs::path& path, double fps)
    : path_(path), partial_(absl::StrCat(path.string(), ".partial-", getpid())), fps_(fps) {
  unfinished = partial_.c_str();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) std::signal(signal, RemoveAndDie);
}

OutputFile::~OutputFile() {
  unlink(partial_.c_str());
  unfinished = nullptr;
}

absl::Status OutputFile::Append(const at::Tensor& pixels) {
  const bool picture = HasExtension(path_, ".png");
  at::Tensor frame = pixels;
  for (int64_t dim = 0; dim < 2 && !picture; ++dim) {  // H.264 needs even sizes.
    if (frame.size(dim) % 2 == 1) frame = at::cat({frame, frame.narrow(dim, -1, 1)}, dim);
  }
  frame = frame.contiguous();
  const media::FrameSize size{static_cast<int>(frame.size(0)), static_cast<int>(frame.size(1))};
  if (picture) {
    VT_ASSIGN_OR_RETURN(const std::string png,
                        media::EncodePng(frame.const_data_ptr<uint8_t>(), size));
    return FileSystem().WriteFile(partial_, png);
  }
  if (video_ == nullptr) {
    VT_ASSIGN_OR_RETURN(video_,
                        About(path_.string(), media::Mp4Writer::Create(partial_, size, fps_)));
  }
  return About(path_.string(), video_->Append(frame.const_data_ptr<uint8_t>()));
}

absl::Status OutputFile::Commit() {
  if (video_ != nullptr) VT_RETURN_IF_ERROR(About(path_.string(), video_->Finish()));
  VT_ASSIGN_OR_RETURN(const FileDescriptor written, FileDescriptor::Open(partial_, O_WRONLY));
  VT_RETURN_IF_ERROR(written.Sync());
  return RenameWithoutReplacing(partial_, path_);
}

}  // namespace vtrain::reconstruct
