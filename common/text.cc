#include "common/text.h"

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstdlib>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

namespace vtrain {
namespace {

std::string Escape(std::string_view text, bool controls) {
  std::string escaped;
  while (!text.empty()) {
    auto [bytes, code] = FirstCharacter(text);
    if (bytes == 0 || (controls && (code < 0x20 || (code >= 0x7f && code < 0xa0)))) {
      absl::StrAppendFormat(&escaped, "\\x%02x", static_cast<unsigned char>(text[0]));
      bytes = 1;
    } else {
      escaped += text.substr(0, bytes);
    }
    text.remove_prefix(bytes);
  }
  return escaped;
}

}  // namespace

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {1, lead};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7f >> bytes);
  for (const char c : text.substr(1, bytes - 1)) {
    if ((c & 0xc0) != 0x80) return {};
    code = code << 6 | (c & 0x3f);
  }
  constexpr std::array<char32_t, 5> kSmallest{0, 0, 0x80, 0x800, 0x10000};
  if (code < kSmallest[bytes] || code > 0x10ffff || IsSurrogate(code)) return {};
  return {bytes, code};
}

void AppendUtf8(char32_t code, std::string& text) {
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr std::array<char32_t, 4> kLeads{0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[more] | code >> 6 * more);
  while (more-- > 0) text += static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
}

std::optional<char32_t> JoinSurrogates(char32_t high, char32_t low) {
  high -= 0xd800;
  low -= 0xdc00;
  if (high >= 0x400 || low >= 0x400) return std::nullopt;
  return 0x10000 + (high << 10) + low;
}

std::string ValidUtf8(std::string_view text) { return Escape(text, /*controls=*/false); }

std::string Printable(std::string_view text) { return Escape(text, /*controls=*/true); }

std::string ShortestDecimal(double number) {
  if (number == std::floor(number) && std::abs(number) < 1e15) {
    return absl::StrCat(static_cast<int64_t>(number));
  }
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr};
}

std::string Counted(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace vtrain
