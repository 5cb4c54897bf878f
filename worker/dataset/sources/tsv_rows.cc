#include "worker/dataset/sources/tsv_rows.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/file_system.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/media/location_kinds.h"

namespace vtrain::dataset {

absl::StatusOr<TsvRows> TsvRows::Open(const std::string& path, Notes& notes) {
  VT_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  TsvRows rows(std::move(file));
  if (const std::string name = media::LineIndexOf(path); Exists(name)) {
    VT_ASSIGN_OR_RETURN(const InputFile index, InputFile::Open(name));
    VT_ASSIGN_OR_RETURN(const std::string text, index.descriptor.ReadAll());
    rows.indexed_ = rows.TakeIndex(text);
    if (rows.indexed_) return rows;
    notes.Add("out of date, so its table is read from end to end", name);
  }
  VT_RETURN_IF_ERROR(rows.Scan());
  return rows;
}

bool TsvRows::TakeIndex(std::string_view index) {
  for (const std::string_view line : absl::StrSplit(index, '\n', absl::SkipWhitespace())) {
    int64_t start = 0;
    if (!absl::SimpleAtoi(line, &start) || start >= file_.size) return false;
    if (starts_.empty() ? start != 0 : start <= starts_.back()) return false;
    starts_.push_back(start);
  }
  if (starts_.empty()) return false;
  // Rows that were changed move the last one, and rows that were added follow it.
  constexpr int64_t kLongestRow = 64 << 20;
  const int64_t from = std::max<int64_t>(starts_.back() - 1, 0);
  if (file_.size - from > kLongestRow) return false;
  const std::string last = file_.descriptor.ReadAt(from, file_.size - from).value_or("");
  return (size() == 1 || last.starts_with('\n')) && last.find('\n', 1) >= last.size() - 1;
}

absl::Status TsvRows::Scan() {
  constexpr int64_t kPieceBytes = 1 << 20;
  starts_ = {0};
  for (int64_t at = 0; at < file_.size; at += kPieceBytes, progress::Tick()) {
    VT_ASSIGN_OR_RETURN(const std::string piece, file_.descriptor.ReadAt(at, kPieceBytes));
    for (size_t end = 0; (end = piece.find('\n', end)) != std::string::npos;) {
      starts_.push_back(at + static_cast<int64_t>(++end));
    }
  }
  // Blank lines at the end are no rows.
  for (int64_t end = file_.size; !starts_.empty() && end - starts_.back() <= 2;) {
    end = starts_.back();
    starts_.pop_back();
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> TsvRows::Start(int64_t row) const {
  constexpr int64_t kBytes = 1024;
  VT_ASSIGN_OR_RETURN(const std::string text, file_.descriptor.ReadAt(starts_[row], kBytes));
  return text.substr(0, text.find('\n'));
}

absl::StatusOr<std::string> TsvRows::Key(int64_t row) const {
  VT_ASSIGN_OR_RETURN(const std::string text, Start(row));
  return text.substr(0, text.find('\t'));
}

absl::StatusOr<std::string> TsvRows::Rest(int64_t row) const {
  VT_ASSIGN_OR_RETURN(const std::string text, Start(row));
  return text.substr(text.find('\t') + 1);
}

media::Location TsvRows::Frames(int64_t first, int64_t count) const {
  return {.kind = media::Location::Kind::kEncodedRows,
          .path = file_.path,
          .offset = starts_[first],
          .size = count,
          .column = std::string(indexed_ ? media::kLineIndex : "")};
}

}  // namespace vtrain::dataset
