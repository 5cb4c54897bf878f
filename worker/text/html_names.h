#pragma once

#include <optional>
#include <string_view>

namespace vtrain::text {

// The character that `&name;` stands for, among HTML 4's and `apos`.
std::optional<char32_t> NamedCharacter(std::string_view name);

// The oldest names, which also count without their semicolon.
std::optional<char32_t> NamedWithoutSemicolon(std::string_view name);

}  // namespace vtrain::text
