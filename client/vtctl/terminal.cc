#include "client/vtctl/terminal.h"

#include <sys/ioctl.h>

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "common/text.h"

namespace vtrain::vtctl {
namespace {

bool StartsCharacter(char byte) { return (byte & 0xc0) != 0x80; }

size_t Width(std::string_view text) { return std::ranges::count_if(text, StartsCharacter); }

}  // namespace

Screen Screen::Of(int descriptor) {
  winsize size{};
  if (ioctl(descriptor, TIOCGWINSZ, &size) != 0 || Environment("TERM") == "dumb") return {};
  return {.columns = size.ws_col > 0 ? size.ws_col : 80,
          .rows = size.ws_row > 0 ? size.ws_row : 24,
          .colour = Environment("NO_COLOR").empty()};
}

std::string Screen::Paint(std::string_view text, Style style) const {
  if (!colour || style == Style::kPlain) return Printable(text);
  return absl::StrCat("\x1b[", static_cast<int>(style), "m", Printable(text), "\x1b[0m");
}

void Table::Add(std::vector<std::string> cells, size_t styled_column, Style style) {
  for (std::string& cell : cells) cell = cell.empty() ? "-" : Printable(cell);
  rows_.push_back({std::move(cells), styled_column, style});
}

std::string Table::Text(const Screen& screen) const {
  std::vector<size_t> widths(rows_.front().cells.size());
  for (const Row& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], Width(row.cells[i]));
  }
  std::string text;
  for (const Row& row : rows_) {
    const Style others = &row == &rows_.front() ? Style::kBold : Style::kPlain;
    for (size_t i = 0; i < widths.size(); ++i) {
      const bool styled = i == row.styled_column && row.style != Style::kPlain;
      text += screen.Paint(row.cells[i], styled ? row.style : others);
      if (i + 1 < widths.size()) text.append(widths[i] - Width(row.cells[i]) + 2, ' ');
    }
    text += '\n';
  }
  return text;
}

std::string PrintableLines(std::string_view text) {
  std::string printable;
  for (size_t end = 0; (end = text.find_first_of("\n\t")) != std::string_view::npos;) {
    absl::StrAppend(&printable, Printable(text.substr(0, end)), text.substr(end, 1));
    text.remove_prefix(end + 1);
  }
  return printable + Printable(text);
}

std::string_view Truncated(std::string_view text, size_t characters) {
  for (size_t i = 0; i < text.size(); ++i) {
    if (StartsCharacter(text[i]) && characters-- == 0) return text.substr(0, i);
  }
  return text;
}

}  // namespace vtrain::vtctl
