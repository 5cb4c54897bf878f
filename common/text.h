// Keeps users' text, such as job and file names, from being anything but text.
#pragma once

#include <string>
#include <string_view>

namespace vtrain {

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
