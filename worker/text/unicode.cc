#include "worker/text/unicode.h"

#include <algorithm>

#include <absl/log/check.h>
#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include "common/text.h"

namespace vtrain::text {
namespace {

size_t LastCharacterStart(std::string_view text) {
  size_t start = text.size() - 1;
  while (start > 0 && U8_IS_TRAIL(text[start])) --start;
  return start;
}

}  // namespace

std::u32string CodePoints(std::string_view utf8) {
  std::u32string code_points;
  while (!utf8.empty()) {
    const Character first = FirstCharacter(utf8);
    code_points += first.bytes == 0 ? kReplacementCharacter : first.code;
    utf8.remove_prefix(std::max<size_t>(first.bytes, 1));
  }
  return code_points;
}

std::string Utf8(std::u32string_view code_points) {
  std::string utf8;
  for (const char32_t code : code_points) AppendUtf8(code, utf8);
  return utf8;
}

bool IsSpace(char32_t code) { return u_isUWhiteSpace(code); }

std::string_view TrimStart(std::string_view text) {
  while (!text.empty() && IsSpace(FirstCharacter(text).code)) {
    text.remove_prefix(FirstCharacter(text).bytes);
  }
  return text;
}

std::string_view TrimEnd(std::string_view text) {
  while (!text.empty() && IsSpace(LastCharacter(text))) {
    text = text.substr(0, LastCharacterStart(text));
  }
  return text;
}

char32_t LastCharacter(std::string_view text) {
  return FirstCharacter(text.substr(LastCharacterStart(text))).code;
}

std::string Lowercase(std::string_view text) {
  std::string lower;
  for (const char32_t code : CodePoints(text)) {
    AppendUtf8(u_tolower(code), lower);
    if (code == U'İ') AppendUtf8(U'\u0307', lower);  // The only one that becomes two.
  }
  return lower;
}

std::string InForm(Form form, std::string_view text) {
  const bool compatible = form == Form::kNfkc || form == Form::kNfkd;
  const bool composed = form == Form::kNfc || form == Form::kNfkc;
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* normalizer = icu::Normalizer2::getInstance(
      nullptr, compatible ? "nfkc" : "nfc", composed ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, error);
  CHECK(U_SUCCESS(error)) << "ICU's data: " << u_errorName(error);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  normalizer->normalizeUTF8(0, text, sink, nullptr, error);
  CHECK(U_SUCCESS(error)) << u_errorName(error);
  return result;
}

}  // namespace vtrain::text
