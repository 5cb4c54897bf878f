// Text for a terminal. Only this code writes colours, and it makes what it is given printable.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace vtrain::vtctl {

// The values are ANSI's.
enum class Style { kPlain = 0, kBold = 1, kRed = 31, kGreen = 32, kYellow = 33, kCyan = 36 };

struct Screen {
  // What the descriptor is attached to now.
  static Screen Of(int descriptor);

  bool is_terminal() const { return columns > 0; }
  std::string Paint(std::string_view text, Style style) const;

  int columns = 0;
  int rows = 0;
  bool colour = false;
};

// Columns as wide as their contents, under a heading.
class Table {
 public:
  explicit Table(std::vector<std::string> heading) { Add(std::move(heading)); }

  // An empty cell shows as "-". `style` is for the cell in `styled_column`.
  void Add(std::vector<std::string> cells, size_t styled_column = 0, Style style = Style::kPlain);
  std::string Text(const Screen& screen) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    size_t styled_column;
    Style style;
  };

  std::vector<Row> rows_;
};

// Printable, but for line breaks and tabs.
std::string PrintableLines(std::string_view text);
// At most that many characters of UTF-8.
std::string_view Truncated(std::string_view text, size_t characters);

}  // namespace vtrain::vtctl
