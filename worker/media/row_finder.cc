#include "worker/media/row_finder.h"

#include <algorithm>
#include <string_view>

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "common/status.h"

namespace vtrain::media {
namespace {

constexpr int64_t kLongestEntry = 24;  // Of an index, with its line break.
constexpr int64_t kLongestRow = 256 << 20;

// The first entry that starts at or after `position`, and where it starts. -1 if there is none.
std::pair<int64_t, int64_t> EntryFrom(const Input& index, int64_t position) {
  const std::string bytes = position == 0 ? "\n" + index.Peek(0, kLongestEntry)
                                          : index.Peek(position - 1, 2 * kLongestEntry);
  const std::vector<std::string_view> lines = absl::StrSplit(bytes, absl::MaxSplits('\n', 2));
  int64_t entry = 0;
  if (lines.size() < 2 || !absl::SimpleAtoi(lines[1], &entry)) return {-1, position};
  return {entry, position + std::ssize(lines[0])};
}

absl::Status Changed() { return Damaged("its rows are no longer where they were"); }

}  // namespace

void RowFinder::Consult(const Input& index) {
  int64_t low = 0;
  for (int64_t high = index.size(); low < high;) {
    const int64_t middle = low + (high - low) / 2;
    const int64_t entry = EntryFrom(index, middle).first;
    if (entry >= 0 && entry < edges_[0]) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const auto [first, start] = EntryFrom(index, low);
  if (first != edges_[0]) return;
  indexed_ = true;
  const std::string bytes = index.Peek(start, std::min(index.size(), kLongestEntry * (count_ + 1)));
  for (const std::string_view line : absl::StrSplit(bytes, '\n')) {
    int64_t entry = 0;
    if (std::ssize(edges_) > count_ || !absl::SimpleAtoi(line, &entry)) return;
    if (entry == first) continue;
    if (entry <= edges_.back() || entry > file_.size()) return;
    edges_.push_back(entry);
  }
}

absl::Status RowFinder::FindEnd(int row) {
  constexpr int64_t kPieceBytes = 1 << 16;
  if (edges_[0] < 0) return Changed();
  for (int64_t at = edges_.back(); std::ssize(edges_) <= row + 1;) {
    if (at >= file_.size()) {
      if (edges_.back() >= file_.size()) {
        return Damaged("truncated: the file ends before frame ", edges_.size() - 1);
      }
      edges_.push_back(file_.size());
      continue;
    }
    std::string piece(kPieceBytes, '\0');
    const int64_t got = file_.Read(at, piece.data(), kPieceBytes);
    if (got <= 0) return got < 0 ? OpenError(static_cast<int>(-got)) : Changed();
    piece.resize(got);
    for (size_t end = 0; std::ssize(edges_) <= count_ && (end = piece.find('\n', end) + 1) > 0;) {
      edges_.push_back(at + static_cast<int64_t>(end));
    }
    at += got;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> RowFinder::ReadFrom(int64_t begin, int row) const {
  const int64_t size = edges_[row + 1] - begin;
  if (size > kLongestRow) return Damaged("the row of frame ", row, " is over 256 MiB long");
  std::string bytes(size, '\0');
  const int64_t got = file_.Read(begin, bytes.data(), size);
  if (got < 0) return OpenError(static_cast<int>(-got));
  if (got < size) return Changed();
  return bytes;
}

bool RowFinder::EndsWell(std::string_view bytes, int row) const {
  const size_t end = bytes.find('\n');
  return end == std::string_view::npos ? edges_[row + 1] == file_.size() : end + 1 == bytes.size();
}

bool RowFinder::DropIndex() {
  edges_.resize(1);
  return std::exchange(indexed_, false);
}

absl::StatusOr<std::string> RowFinder::Read(int row) {
  do {
    VT_RETURN_IF_ERROR(FindEnd(row));
    const int64_t before = edges_[row] > 0 ? 1 : 0;
    VT_ASSIGN_OR_RETURN(std::string bytes, ReadFrom(edges_[row] - before, row));
    const bool starts_well = before == 0 || bytes.starts_with('\n');
    if (starts_well && EndsWell(bytes.erase(0, before), row)) return bytes;
  } while (DropIndex());
  return Changed();
}

absl::StatusOr<std::string> RowFinder::End(int row, int64_t bytes) {
  do {
    VT_RETURN_IF_ERROR(FindEnd(row));
    VT_ASSIGN_OR_RETURN(std::string end,
                        ReadFrom(std::max(edges_[row], edges_[row + 1] - bytes), row));
    if (EndsWell(end, row)) return end;
  } while (DropIndex());
  return Changed();
}

}  // namespace vtrain::media
