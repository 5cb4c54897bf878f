#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/dataset/sources/input_file.h"
#include "worker/dataset/sources/notes.h"
#include "worker/media/media.h"

namespace vtrain::dataset {

// Where the rows of a large TSV file start: by its .lineidx file, or else by reading it.
class TsvRows {
 public:
  static absl::StatusOr<TsvRows> Open(const std::string& path, Notes& notes);

  const std::string& path() const { return file_.path; }
  int64_t size() const { return std::ssize(starts_); }
  // The first cell.
  absl::StatusOr<std::string> Key(int64_t row) const;
  // The cells after it, of a short row.
  absl::StatusOr<std::string> Rest(int64_t row) const;
  media::Location Frames(int64_t first, int64_t count) const;

 private:
  explicit TsvRows(InputFile file) : file_(std::move(file)) {}
  bool TakeIndex(std::string_view index);
  absl::Status Scan();
  absl::StatusOr<std::string> Start(int64_t row) const;

  InputFile file_;
  std::vector<int64_t> starts_;
  bool indexed_ = false;
};

}  // namespace vtrain::dataset
