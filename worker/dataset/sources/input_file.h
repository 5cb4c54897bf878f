// Opens the files that describe a dataset.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "common/text_decoding.h"
#include "worker/dataset/sources/notes.h"

namespace vtrain::dataset {

struct InputFile {
  // Refuses what would block, such as a pipe, and a Git LFS pointer.
  static absl::StatusOr<InputFile> Open(const std::string& path);

  std::string path;
  FileDescriptor descriptor;
  int64_t size = 0;
};

absl::Status CompressedError(const std::string& path);

// Streams a text file as UTF-8. An error looks like the file's end, so check status() there.
class TextReader {
 public:
  // Of `size` bytes at `offset`. The file and the notes outlive the reader.
  TextReader(const InputFile& file, int64_t offset, int64_t size, std::string name, Notes& notes);
  TextReader(const InputFile& file, Notes& notes)
      : TextReader(file, 0, file.size, file.path, notes) {}

  // Some of the text that comes next; empty at the end. Views last until the next read.
  std::string_view Peek() {
    while (position_ == text_.size() && Fill()) {
    }
    return std::string_view(text_).substr(position_);
  }
  void Skip(size_t bytes) { position_ += bytes; }

  std::optional<std::string_view> NextLine();
  // The number of the line that NextLine last gave.
  int64_t line() const { return line_; }

  // All the text, as one caption.
  absl::StatusOr<std::string> ReadCaption();

  const std::string& name() const { return name_; }
  const absl::Status& status() const { return status_; }
  // "name:line: cause", unless an error in reading explains it.
  absl::Status Error(int64_t line, std::string_view cause) const;

 private:
  bool Fill();

  const InputFile& file_;
  int64_t offset_;
  int64_t end_;
  std::string name_;
  Notes& notes_;
  TextDecoder decoder_;
  std::string text_;
  size_t position_ = 0;
  int64_t line_ = 0;
  absl::Status status_;
};

}  // namespace vtrain::dataset
