// Keeps users' text, such as job and file names, from being anything but text.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace vtrain {

struct Character {
  size_t bytes = 0;  // 0 if the text does not start with UTF-8.
  char32_t code = 0;
};

// `text` is not empty.
Character FirstCharacter(std::string_view text);
void AppendUtf8(char32_t code, std::string& text);

// UTF-16 and JSON write a character such as an emoji as two halves.
inline bool IsSurrogate(char32_t code) { return code >= 0xd800 && code < 0xe000; }
std::optional<char32_t> JoinSurrogates(char32_t high, char32_t low);

// Writes bytes that are not UTF-8 as \xNN. Protobuf strings and JSON accept nothing else.
std::string ValidUtf8(std::string_view text);

// Also escapes control characters, so that the text stays on its line and cannot drive a terminal.
std::string Printable(std::string_view text);

// The shortest decimal that reads back as `number`.
std::string ShortestDecimal(double number);

// "1 worker", "2 workers".
std::string Counted(int64_t count, std::string_view noun);

// An environment variable, or "" if it is not set.
std::string Environment(const char* name);

}  // namespace vtrain
