#include "worker/dataset/sources/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/progress.h"
#include "common/status.h"
#include "worker/dataset/sources/row.h"

namespace vtrain::dataset {

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  VT_ASSIGN_OR_RETURN(FileDescriptor file, FileDescriptor::Open(path, O_RDONLY | O_NONBLOCK));
  struct stat facts{};
  if (fstat(file.number(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return Invalid(path, ": is not a regular file");
  }
  constexpr std::string_view kPointer = "version https://git-lfs";
  VT_ASSIGN_OR_RETURN(const std::string start, file.ReadAt(0, kPointer.size()));
  if (start == kPointer) return Invalid(path, ": is a Git LFS pointer; run `git lfs pull`");
  return InputFile{path, std::move(file), facts.st_size};
}

absl::Status CompressedError(const std::string& path) {
  return Invalid(path,
                 ": is compressed, so its parts cannot be read in place; decompress it (a plain "
                 ".tar will do)");
}

TextReader::TextReader(const InputFile& file, int64_t offset, int64_t size, std::string name,
                       Notes& notes)
    : file_(file),
      offset_(offset),
      end_(offset + size),
      name_(std::move(name)),
      notes_(notes),
      decoder_(name_) {}

bool TextReader::Fill() {
  if (offset_ == end_ || !status_.ok()) return false;
  progress::Tick();
  const int64_t size = std::min<int64_t>(end_ - offset_, 1 << 16);
  const absl::StatusOr<std::string> bytes = file_.descriptor.ReadAt(offset_, size);
  status_ = bytes.ok() && bytes->empty() ? Damaged(name_, ": shrank while it was being read")
                                         : bytes.status();
  if (!status_.ok()) return false;
  offset_ += std::ssize(*bytes);
  text_.erase(0, std::exchange(position_, 0));
  status_ = decoder_.Decode(*bytes, offset_ == end_, text_);
  if (offset_ == end_ && status_.ok() && decoder_.is_windows_1252()) {
    notes_.Add("not UTF-8, so read as Windows-1252", name_);
  }
  return true;
}

std::optional<std::string_view> TextReader::NextLine() {
  size_t end = text_.find('\n', position_);
  while (end == std::string::npos) {
    const size_t searched = text_.size() - position_;
    if (!Fill()) {
      if (searched == 0 || !status_.ok()) return std::nullopt;
      text_ += '\n';
    }
    end = text_.find('\n', position_ + searched);
  }
  ++line_;
  const size_t start = std::exchange(position_, end + 1);
  return std::string_view(text_).substr(start, end - start);
}

absl::StatusOr<std::string> TextReader::ReadCaption() {
  if (end_ - offset_ > 1 << 20) return Invalid(name_, ": is over 1 MiB, too large for a caption");
  while (Fill()) {
  }
  VT_RETURN_IF_ERROR(status_);
  return std::string(Trim(text_));
}

absl::Status TextReader::Error(int64_t line, std::string_view cause) const {
  const bool stopped = !status_.ok() && text_.find('\n', position_) == std::string::npos;
  return stopped ? status_ : Invalid(name_, ":", line, ": ", cause);
}

}  // namespace vtrain::dataset
