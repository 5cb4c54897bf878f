// nlohmann's parser is several times too slow for a million rows, gives no line for a value, and
// refuses the NaN that Python writes.
#include "worker/dataset/sources/json.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/charconv.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/sources/file_kind.h"

namespace vtrain::dataset {
namespace {

constexpr int kMaxDepth = 64;

// Its functions return false after an error, which they put in status_.
class Parser {
 public:
  Parser(TextReader& reader, const RowSink& sink) : reader_(reader), sink_(sink) {}

  absl::Status ReadAll() {
    while (Next() != '\0') {
      if (!(Next() == '[' ? Sequence('[', ']', [&] { return ReadRows(); }) : ReadRows())) {
        return status_;
      }
    }
    return reader_.status();
  }

 private:
  bool Fail(std::string_view cause) {
    status_ = reader_.Error(line_, cause);
    return false;
  }

  bool Expected(std::string_view what) {
    const std::string_view rest = reader_.Peek().substr(0, 20);
    const std::string found = Printable(rest.substr(0, rest.find('\n')));
    return Fail(absl::StrCat("not valid JSON: expected ", what, ", found ",
                             rest.empty() ? "the end of the file" : "'" + found + "'"));
  }

  // The next character that is not white space, or '\0' at the end.
  char Next() {
    for (std::string_view text; !(text = reader_.Peek()).empty(); reader_.Skip(1)) {
      if (text[0] == '\n') ++line_;
      if (!absl::ascii_isspace(text[0])) return text[0];
    }
    return '\0';
  }

  char Take() {
    const std::string_view text = reader_.Peek();
    if (text.empty()) return '\0';
    reader_.Skip(1);
    return text[0];
  }

  bool Accept(char wanted) {
    if (Next() != wanted) return false;
    reader_.Skip(1);
    return true;
  }

  template <typename Predicate>
  void TakeWhile(Predicate holds, std::string& taken) {
    for (std::string_view text; !(text = reader_.Peek()).empty();) {
      const size_t size = std::ranges::find_if_not(text, holds) - text.begin();
      taken += text.substr(0, size);
      reader_.Skip(size);
      if (size < text.size()) return;
    }
  }

  // A comma may follow the last element.
  template <typename Function>
  bool Sequence(char open, char close, Function element) {
    if (!Accept(open)) return Expected(std::string{'\'', open, '\''});
    while (!Accept(close)) {
      if (!element()) return false;
      if (!Accept(',') && Next() != close) return Expected(std::string("',' or '") + close + "'");
    }
    return true;
  }

  bool ReadHex(uint32_t& unit) {
    const std::string digits{Take(), Take(), Take(), Take()};
    return std::ranges::all_of(digits, absl::ascii_isxdigit) && absl::SimpleHexAtoi(digits, &unit);
  }

  bool ReadEscape(std::string& text) {
    const char letter = Take();
    if (const size_t i = std::string_view("\"\\/bfnrt").find(letter); i != std::string::npos) {
      text += "\"\\/\b\f\n\r\t"[i];
      return true;
    }
    uint32_t code = 0;
    if (letter != 'u' || !ReadHex(code)) {
      return Fail("not valid JSON: a backslash starts no escape; write a backslash twice");
    }
    if (uint32_t low = 0; IsSurrogate(code)) {
      const bool paired = Take() == '\\' && Take() == 'u' && ReadHex(low);
      code = JoinSurrogates(code, paired ? low : 0).value_or(0);
      if (code == 0) return Fail("a \\u escape is only half of a character");
    }
    AppendUtf8(code, text);
    return true;
  }

  bool ReadString(std::string& text) {
    if (!Accept('"')) return Expected("a text in double quotes");
    text.clear();
    while (true) {
      TakeWhile([](char c) { return c != '"' && c != '\\' && c != '\n'; }, text);
      const char stop = Take();
      if (stop == '"') return true;
      if (stop != '\\') return Fail("not valid JSON: a quote is not closed on its line");
      if (!ReadEscape(text)) return false;
    }
  }

  bool ReadKey(std::string& key) { return ReadString(key) && (Accept(':') || Expected("':'")); }

  // A number or a word, as it is written.
  bool ReadLiteral(std::string& text) {
    text.clear();
    TakeWhile([](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '+'; },
              text);
    if (text.empty()) return Expected("a value");
    const auto is_digit = [](char c) { return absl::ascii_isdigit(c); };
    const int64_t others = std::ssize(text) - std::ranges::count_if(text, is_digit);
    if (is_digit(text[0]) && others == (absl::StrContains(text, '.') ? 1 : 0)) return true;
    double number = 0;
    const char* end = text.data() + text.size();
    return absl::from_chars(text.data(), end, number).ptr == end || text == "true" ||
           text == "false" || text == "null" ||
           Fail(absl::StrCat("not valid JSON: ", text.substr(0, 20), " needs double quotes"));
  }

  // Appends any value as compact JSON.
  bool Copy(std::string& json, int depth) {
    if (depth > kMaxDepth) return Fail("the value is too deeply nested");
    const char first = Next();
    std::string text;
    if (first != '[' && first != '{') {
      if (!(first == '"' ? ReadString(text) : ReadLiteral(text))) return false;
      json += first == '"' ? nlohmann::json(text).dump() : text;
      return true;
    }
    const char close = first == '[' ? ']' : '}';
    json += first;
    const bool read = Sequence(first, close, [&] {
      if (json.back() != first) json += ',';
      if (first == '{') {
        if (!ReadKey(text)) return false;
        json += nlohmann::json(text).dump() + ':';
      }
      return Copy(json, depth + 1);
    });
    json += close;
    return read;
  }

  bool ReadValue(Cell& cell) {
    cell.kind = Cell::Kind::kText;
    cell.items.clear();
    const char first = Next();
    if (first == '"') return ReadString(cell.text);
    if (first != '[' && first != '{') {
      if (!ReadLiteral(cell.text)) return false;
      if (cell.text == "null" || cell.text == "NaN") cell.text.clear();
      return true;
    }
    cell.text.clear();
    cell.kind = first == '[' ? Cell::Kind::kList : Cell::Kind::kNested;
    if (first == '{') return Copy(cell.text, 1);
    // A list is one of texts until something else turns up in it.
    const bool read = Sequence('[', ']', [&] {
      if (cell.kind == Cell::Kind::kList) {
        if (Next() == '"') return ReadString(cell.items.emplace_back());
        cell.kind = Cell::Kind::kNested;
        cell.text = nlohmann::json(std::exchange(cell.items, {})).dump();
        cell.text.pop_back();
      }
      if (cell.text.size() > 1) cell.text += ',';
      return Copy(cell.text, 1);
    });
    if (cell.kind == Cell::Kind::kNested) cell.text += ']';
    return read;
  }

  bool Emit() {
    status_ = sink_(row_);
    return status_.ok();
  }

  bool ReadRows() {
    Next();
    row_.number = line_;
    size_t count = 0;
    bool keyed = false;
    const bool read = Sequence('{', '}', [&] {
      if (!ReadKey(key_)) return false;
      if (count == 0 && key_.find('.') != std::string::npos) keyed |= IsMedia(KindOf(Trim(key_)));
      if (keyed) {
        row_ = {line_, {{.name = "path", .text = key_}, {.name = "caption"}}};
        return ReadValue(row_.cells[1]) && Emit();
      }
      if (count == row_.cells.size()) row_.cells.emplace_back();
      Cell& cell = row_.cells[count++];
      if (cell.name != key_) cell.name = ColumnName(key_);
      return ReadValue(cell);
    });
    row_.cells.resize(count);
    return read && (count == 0 || Emit());
  }

  TextReader& reader_;
  const RowSink& sink_;
  int64_t line_ = 1;
  std::string key_;
  Row row_;
  absl::Status status_;
};

}  // namespace

absl::Status ReadJson(TextReader& reader, const RowSink& sink) {
  return Parser(reader, sink).ReadAll();
}

}  // namespace vtrain::dataset
