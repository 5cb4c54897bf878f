#include "worker/dataset/sources/csv.h"

#include <algorithm>
#include <span>

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/sources/columns.h"
#include "worker/dataset/sources/file_kind.h"

namespace vtrain::dataset {
namespace {

constexpr int kLinesSearchedForHeader = 100;
constexpr size_t kNone = std::string_view::npos;

// A line's cells, well enough to recognise a header or a row.
std::vector<std::string> RoughCells(std::string_view line, char delimiter) {
  std::vector<std::string> cells = absl::StrSplit(line, delimiter);
  for (std::string& cell : cells) {
    std::erase(cell, '"');
    cell = ColumnName(cell);
  }
  return cells;
}

bool NamesMedia(std::string_view cell) { return IsMedia(KindOf(cell)); }

struct Header {
  int64_t line = 0;
  char delimiter = ',';
};

// A title may name a column too, so the line above the data that looks most like a header wins.
absl::StatusOr<Header> FindHeader(const InputFile& file, const v1::Source& source) {
  const Column media = Column::OfMedia(source);
  const Column captions = Column::OfCaptions(source);
  Notes repeated_later;
  TextReader reader(file, repeated_later);
  std::string delimiters = absl::EndsWithIgnoreCase(file.path, ".tsv") ? "\t,;|" : ",;\t|";
  Header best;
  std::pair<bool, int64_t> best_score;
  std::string last_above_data;
  int64_t last_line = 1;
  while (const auto line = reader.NextLine()) {
    if (std::string bare(Trim(*line)); bare.size() < 16) {
      std::erase(bare, '"');
      if (absl::StartsWithIgnoreCase(bare, "sep=")) {
        delimiters = bare.size() > 4 && absl::ascii_isascii(bare[4]) ? bare[4] : '\t';
        continue;
      }
    }
    bool is_data = false;
    for (const char delimiter : delimiters) {
      const std::vector<std::string> cells = RoughCells(*line, delimiter);
      const auto has = [&](const Column& column) {
        return std::ranges::any_of(cells, [&](const auto& cell) { return column.Matches(cell); });
      };
      const int64_t filled = std::ssize(cells) - std::ranges::count(cells, "");
      const std::pair score(has(captions), std::min<int64_t>(filled, 2));
      if (std::ranges::any_of(cells, NamesMedia)) {
        is_data = true;
      } else if (has(media) && score > best_score) {
        best = {reader.line(), delimiter};
        best_score = score;
      }
    }
    if (!Trim(*line).empty() && (!is_data || last_above_data.empty())) {
      last_above_data = *line;
      last_line = reader.line();
    }
    // A title may also name a file, so only data below several names ends the search.
    if ((is_data && best_score.second > 1) || reader.line() == kLinesSearchedForHeader) break;
  }
  if (best.line > 0) return best;
  if (last_above_data.empty()) return reader.Error(1, "the file is empty");
  return reader.Error(last_line, media.Missing(last_above_data));
}

class Parser {
 public:
  Parser(TextReader& reader, char delimiter) : reader_(reader), delimiter_(delimiter) {}

  // Fills in the texts of the row's cells, adding cells if need be. Returns how many were written,
  // which is 0 at the end of the file.
  absl::StatusOr<size_t> Next(Row& row) {
    if (!NextLine()) return reader_.status().ok() ? absl::StatusOr<size_t>(0) : reader_.status();
    row.number = reader_.line();
    for (size_t count = 1;; ++count) {
      if (count > row.cells.size()) row.cells.emplace_back();
      std::string& text = row.cells[count - 1].text;
      if (StartsQuoted()) {
        VT_RETURN_IF_ERROR(ReadQuoted(row, text));
      } else {
        text = Trim(TakeUntil(delimiter_));
      }
      if (rest_.empty()) return count;
      rest_.remove_prefix(1);
    }
  }

 private:
  bool NextLine() {
    const auto line = reader_.NextLine();
    rest_ = line.value_or("");
    return line.has_value();
  }

  std::string_view TakeUntil(char end) {
    const std::string_view taken = rest_.substr(0, rest_.find(end));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool StartsQuoted() const {
    const size_t first = rest_.find_first_not_of(' ');
    if (first == kNone || rest_[first] != '"') return false;
    if (delimiter_ != '\t') return true;
    // Tab-separated files are often written without quoting, as in: "Stop" says a sign
    const std::string_view cell = Trim(rest_.substr(0, rest_.find('\t')));
    return cell.ends_with('"') || std::ranges::count(cell, '"') % 2 == 1;
  }

  absl::Status ReadQuoted(const Row& row, std::string& text) {
    const int64_t start = reader_.line();
    text.clear();
    rest_.remove_prefix(rest_.find('"') + 1);
    while (true) {
      text += TakeUntil('"');
      if (rest_.starts_with("\"\"")) {
        text += '"';
        rest_.remove_prefix(2);
      } else if (!rest_.empty()) {
        break;
      } else if (NextLine() && !LooksLikeRow(row)) {
        text += '\n';
      } else {
        return reader_.Error(start, "a quote opens here and is not closed before the row ends");
      }
    }
    rest_.remove_prefix(1);
    if (Trim(TakeUntil(delimiter_)).empty()) return absl::OkStatus();
    return reader_.Error(start, "text follows a closing quote; write a quote within quotes twice");
  }

  // A stray quote would otherwise swallow the rows up to the next one.
  bool LooksLikeRow(const Row& row) const {
    const std::vector<std::string> cells = RoughCells(rest_, delimiter_);
    return cells.size() >= std::max<size_t>(2, row.cells.size()) &&
           std::ranges::any_of(cells, [](const std::string& cell) { return NamesMedia(cell); });
  }

  TextReader& reader_;
  char delimiter_;
  std::string_view rest_;  // Of the current line.
};

bool RepeatsHeader(const Row& row) {
  return std::ranges::all_of(row.cells, [](const Cell& cell) {
    return cell.text.size() == cell.name.size() && ColumnName(cell.text) == cell.name;
  });
}

}  // namespace

absl::Status ReadCsv(const InputFile& file, const v1::Source& source, Notes& notes,
                     const RowSink& sink) {
  VT_ASSIGN_OR_RETURN(const Header header, FindHeader(file, source));
  TextReader reader(file, notes);
  while (reader.line() + 1 < header.line && reader.NextLine()) {
  }
  Parser parser(reader, header.delimiter);
  Row row{.delimiter = header.delimiter};
  VT_RETURN_IF_ERROR(parser.Next(row).status());
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  for (Cell& cell : row.cells) cell.name = ColumnName(cell.text);
  const size_t width = row.cells.size();
  while (true) {
    VT_ASSIGN_OR_RETURN(const size_t count, parser.Next(row));
    if (count == 0) return absl::OkStatus();
    for (size_t i = count; i < width; ++i) row.cells[i].text.clear();
    if (std::ranges::all_of(row.cells, &Cell::empty)) {
      row.cells.resize(width);
      continue;
    }
    // Some programs leave out a row's last cells if they are empty.
    const bool fits = count < width
                          ? std::ranges::any_of(row.cells, NamesMedia, &Cell::text)
                          : std::ranges::all_of(std::span(row.cells).subspan(width), &Cell::empty);
    if (!fits) {
      return reader.Error(
          row.number,
          absl::StrCat("the row has ", Counted(count, "cell"), " and the header ", width,
                       "; put quotes around a cell that holds the delimiter or a line break"));
    }
    if (count < width)
      notes.Add("fewer cells than the header", absl::StrCat(file.path, ":", row.number));
    row.cells.resize(width);
    if (!RepeatsHeader(row)) VT_RETURN_IF_ERROR(sink(row));
  }
}

}  // namespace vtrain::dataset
