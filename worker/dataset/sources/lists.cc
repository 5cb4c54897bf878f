#include "worker/dataset/sources/lists.h"

#include <algorithm>
#include <filesystem>

#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/sources/file_kind.h"

namespace vtrain::dataset {
namespace {

struct LineCount {
  int64_t all = 0;
  int64_t filled = 0;
};

std::optional<std::string_view> NextEntry(TextReader& reader, bool skip_empty) {
  while (const auto line = reader.NextLine()) {
    if (!skip_empty || !Trim(*line).empty()) return Trim(*line);
  }
  return std::nullopt;
}

absl::StatusOr<LineCount> CountLines(const InputFile& file) {
  Notes repeated_later;
  TextReader reader(file, repeated_later);
  int64_t filled = 0;
  while (NextEntry(reader, /*skip_empty=*/true)) ++filled;
  VT_RETURN_IF_ERROR(reader.status());
  return LineCount{reader.line(), filled};
}

// "" if there is none.
absl::StatusOr<std::string> FindCaptions(const std::string& paths) {
  if (std::ranges::count(kCaptionLists, BaseName(paths)) > 0) {
    return Invalid(paths, ": is a list of captions; name the list of paths, or its folder");
  }
  std::string found;
  if (std::ranges::count(kPathLists, BaseName(paths)) == 0) return found;
  for (const char* name : kCaptionLists) {
    const std::string captions = std::filesystem::path(paths).replace_filename(name);
    if (!Exists(captions)) continue;
    if (!found.empty()) {
      return Invalid(paths, ": either ", BaseName(found), " or ", name,
                     " could hold its captions; remove one");
    }
    found = captions;
  }
  return found;
}

// Whether empty lines are mere spacing, rather than entries that were left empty.
absl::StatusOr<bool> AreEmptyLinesSpacing(const InputFile& paths, const InputFile& captions) {
  VT_ASSIGN_OR_RETURN(const LineCount left, CountLines(paths));
  VT_ASSIGN_OR_RETURN(const LineCount right, CountLines(captions));
  if (left.filled == right.filled) return true;
  if (left.all == right.all && left.filled == left.all) return false;
  return Invalid(paths.path, ": has ", Counted(left.filled, "path"), ", but ", captions.path,
                 " has ", Counted(right.filled, "caption"), "; each must take exactly one line");
}

}  // namespace

absl::Status ReadLists(const InputFile& paths, Notes& notes, const RowSink& sink) {
  VT_ASSIGN_OR_RETURN(const std::string captions_path, FindCaptions(paths.path));
  InputFile captions;  // Empty if there is none.
  bool skip_empty = true;
  if (!captions_path.empty()) {
    VT_ASSIGN_OR_RETURN(captions, InputFile::Open(captions_path));
    VT_ASSIGN_OR_RETURN(skip_empty, AreEmptyLinesSpacing(paths, captions));
  }
  TextReader path_reader(paths, notes);
  TextReader caption_reader(captions, notes);
  Row row{.cells = {{.name = "path"}, {.name = "caption"}}};
  while (auto path = NextEntry(path_reader, skip_empty)) {
    // Windows' "Copy as path" adds quotes.
    if (path->size() > 2 && path->starts_with('"') && path->ends_with('"')) {
      path = path->substr(1, path->size() - 2);
    }
    row.number = path_reader.line();
    row.cells[0].text = *path;
    row.cells[1].text = NextEntry(caption_reader, skip_empty).value_or("");
    VT_RETURN_IF_ERROR(caption_reader.status());
    VT_RETURN_IF_ERROR(sink(row));
  }
  return path_reader.status();
}

}  // namespace vtrain::dataset
