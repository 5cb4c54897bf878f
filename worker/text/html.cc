#include "worker/text/html.h"

#include <algorithm>
#include <optional>

#include <absl/strings/ascii.h>
#include <unicode/locid.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "common/text.h"
#include "worker/text/html_names.h"
#include "worker/text/unicode.h"

namespace vtrain::text {
namespace {

constexpr size_t kLongestName = 24;

// What the text after an ampersand starts with.
struct Reference {
  size_t length;
  std::u32string meaning;
};

std::u32string MeaningOfNumber(char32_t code) {
  if (code == 0 || code > UCHAR_MAX_VALUE || IsSurrogate(code)) return {kReplacementCharacter};
  const bool control =
      code <= 0x08 || code == 0x0b || (code >= 0x0e && code < 0x20) || code == 0x7f;
  if (control || U_IS_UNICODE_NONCHAR(code)) return {};
  return {AsWindows1252(code)};
}

std::optional<Reference> NumberAtStart(std::u32string_view text) {
  if (!text.starts_with(U'#')) return std::nullopt;
  const bool hexadecimal = text.starts_with(U"#x") || text.starts_with(U"#X");
  const int8_t base = hexadecimal ? 16 : 10;
  const size_t start = hexadecimal ? 2 : 1;
  size_t end = start;
  char32_t code = 0;
  for (; end < text.size() && text[end] < 0x80 && u_digit(text[end], base) >= 0; ++end) {
    code = std::min<char32_t>(code * base + u_digit(text[end], base), UCHAR_MAX_VALUE + 1);
  }
  if (end == start) return std::nullopt;
  return Reference{end + (text.substr(end).starts_with(U';') ? 1 : 0), MeaningOfNumber(code)};
}

std::string NameAtStart(std::u32string_view text) {
  std::string name;
  for (const char32_t code : text.substr(0, kLongestName)) {
    if (code >= 0x80 || !absl::ascii_isalnum(code)) break;
    name += static_cast<char>(code);
  }
  return name;
}

std::optional<Reference> AnyAtStart(std::u32string_view text) {
  if (text.starts_with(U'#')) return NumberAtStart(text);
  std::string name = NameAtStart(text);
  if (text.substr(name.size()).starts_with(U';')) {
    if (const auto code = NamedCharacter(name)) return Reference{name.size() + 1, {*code}};
  }
  for (; !name.empty(); name.pop_back()) {
    if (const auto code = NamedWithoutSemicolon(name)) return Reference{name.size(), {*code}};
  }
  return std::nullopt;
}

std::optional<Reference> ClosedAtStart(std::u32string_view text) {
  const size_t start = text.starts_with(U'#') ? 1 : 0;
  const std::string name = NameAtStart(text.substr(start));
  const size_t length = start + name.size() + 1;
  if (!text.substr(length - 1).starts_with(U';')) return std::nullopt;
  if (std::optional<Reference> found = AnyAtStart(text)) {
    return found->length == length && found->meaning != U";" ? found : std::nullopt;
  }
  const std::optional<char32_t> small = NamedCharacter(absl::AsciiStrToLower(name));
  if (start > 0 || !small || name != absl::AsciiStrToUpper(name)) return std::nullopt;
  std::string capital;
  icu::UnicodeString(static_cast<UChar32>(*small))
      .toUpper(icu::Locale::getRoot())
      .toUTF8String(capital);
  return Reference{length, CodePoints(capital)};
}

std::u32string Unescape(std::u32string_view text,
                        std::optional<Reference> (*at_start)(std::u32string_view)) {
  std::u32string result;
  while (!text.empty()) {
    const char32_t first = text.front();
    text.remove_prefix(1);
    if (const auto reference = first == U'&' ? at_start(text) : std::nullopt) {
      result += reference->meaning;
      text.remove_prefix(reference->length);
    } else {
      result += first;
    }
  }
  return result;
}

}  // namespace

std::u32string UnescapeHtml(std::u32string_view text) { return Unescape(text, AnyAtStart); }

std::u32string UnescapeClosedReferences(std::u32string_view text) {
  return Unescape(text, ClosedAtStart);
}

char32_t AsWindows1252(char32_t code) {
  if (code < 0x80 || code > 0x9f) return code;
  const char byte = static_cast<char>(code);
  return icu::UnicodeString(&byte, 1, "windows-1252").char32At(0);
}

}  // namespace vtrain::text
