#pragma once

#include <array>

namespace vtrain::text {

// How byte-level tokenisers write bytes. One that is a visible character of Latin-1 stands for
// itself. The others take the characters from U+0100 on.
inline constexpr std::array<char32_t, 256> kCharacterOfByte = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    characters[byte] = visible ? byte : spare++;
  }
  return characters;
}();

}  // namespace vtrain::text
