#include "worker/text/clean_prompt.h"

#include <algorithm>
#include <utility>

#include <unicode/uchar.h>

#include "worker/text/html.h"
#include "worker/text/unicode.h"

namespace vtrain::text {
namespace {

bool Within(char32_t code, char32_t first, char32_t last) { return code >= first && code <= last; }

bool IsLigature(char32_t code) {
  return Within(code, 0x132, 0x133) || code == 0x149 || Within(code, 0x1c4, 0x1cc) ||
         Within(code, 0x1f1, 0x1f3) || Within(code, 0xfb00, 0xfb06);
}

bool IsFullOrHalfWidth(char32_t code) { return code == 0x3000 || Within(code, 0xff01, 0xffef); }

// Those that neither show nor separate words.
bool IsIdleControl(char32_t code) {
  return code <= 0x08 || code == 0x0b || Within(code, 0x0e, 0x1f) || code == 0x7f ||
         Within(code, 0x206a, 0x206f) || code == 0xfeff || Within(code, 0xfff9, 0xfffc);
}

std::u32string WithPlainCharacters(std::u32string_view text) {
  std::u32string plain;
  for (const char32_t given : text) {
    const char32_t code = AsWindows1252(given);
    if (code == 0xfb05) {
      plain += U"\u017ft";  // NFKC would also modernise this ligature's long s.
    } else if (IsLigature(code) || IsFullOrHalfWidth(code)) {
      plain += CodePoints(InForm(Form::kNfkc, Utf8({&code, 1})));
    } else {
      plain += code;
    }
  }
  for (char32_t& code : plain) {
    if (code == 0x2bc || Within(code, 0x2018, 0x201b)) code = U'\'';
    if (Within(code, 0x201c, 0x201f)) code = U'"';
  }
  return plain;
}

// Such as ESC [ 3 1 m, which turns a terminal's text red.
std::u32string WithoutTerminalEscapes(std::u32string_view text) {
  std::u32string kept;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at).starts_with(U"\x1b[")) {
      size_t end = at + 2;
      while (end < text.size() && (text[end] == U';' || u_isdigit(text[end]))) ++end;
      if (end < text.size() && text[end] < 0x80 && u_isalpha(text[end])) {
        at = end;
        continue;
      }
    }
    kept += text[at];
  }
  return kept;
}

// One repair may uncover the need for another.
std::u32string RepairLine(std::u32string line, bool unescapes) {
  for (std::u32string before; line != before;) {
    before = line;
    if (unescapes) line = UnescapeClosedReferences(line);
    line = WithoutTerminalEscapes(WithPlainCharacters(line));
    std::erase_if(line, IsIdleControl);
    line = CodePoints(InForm(Form::kNfc, Utf8(line)));
  }
  return line;
}

// ftfy's fix_text.
std::u32string Repair(std::u32string_view text) {
  std::u32string repaired;
  bool may_be_html = false;
  while (!text.empty()) {
    const std::u32string_view line = text.substr(0, std::min(text.find(U'\n'), text.size()) + 1);
    may_be_html |= line.find(U'<') != std::u32string_view::npos;
    repaired += RepairLine(std::u32string(line), /*unescapes=*/!may_be_html);
    text.remove_prefix(line.size());
  }
  return repaired;
}

}  // namespace

std::string CleanPrompt(std::string_view prompt) {
  std::u32string clean;
  bool after_space = false;
  for (const char32_t code : UnescapeHtml(UnescapeHtml(Repair(CodePoints(prompt))))) {
    if (IsSpace(code)) {
      after_space = true;
      continue;
    }
    if (std::exchange(after_space, false) && !clean.empty()) clean += U' ';
    clean += code;
  }
  return Utf8(clean);
}

}  // namespace vtrain::text
