// HTML's character references: all numeric ones, and the names of HTML 4.
#pragma once

#include <string>
#include <string_view>

namespace vtrain::text {

// As a browser or Python's html.unescape reads them: some need no semicolon.
std::u32string UnescapeHtml(std::u32string_view text);

// As ftfy does: only those that end in a semicolon, but also names in capitals, like `&EACUTE;`.
std::u32string UnescapeClosedReferences(std::u32string_view text);

// What Windows-1252 means by a code from 0x80 to 0x9f. Other codes stay.
char32_t AsWindows1252(char32_t code);

}  // namespace vtrain::text
