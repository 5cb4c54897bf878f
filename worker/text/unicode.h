#pragma once

#include <string>
#include <string_view>

namespace vtrain::text {

inline constexpr char32_t kReplacementCharacter = 0xfffd;

// Each byte that is not UTF-8 becomes the replacement character.
std::u32string CodePoints(std::string_view utf8);
std::string Utf8(std::u32string_view code_points);

bool IsSpace(char32_t code);

// The rest take valid UTF-8.
std::string_view TrimStart(std::string_view text);
std::string_view TrimEnd(std::string_view text);
// `text` is not empty.
char32_t LastCharacter(std::string_view text);

// Character by character, so that a word's last sigma is like any other.
std::string Lowercase(std::string_view text);

enum class Form { kNfc, kNfd, kNfkc, kNfkd };
std::string InForm(Form form, std::string_view text);

}  // namespace vtrain::text
