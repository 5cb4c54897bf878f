#pragma once

#include <cstdio>
#include <string_view>

namespace vtrain {

// For a program that has no other flags. Returns whether it was asked for its version.
inline bool AnswerVersionFlag(int argc, char** argv, const char* version) {
  const bool asked = argc == 2 && std::string_view(argv[1]) == "--version";
  if (asked) std::puts(version);
  return asked;
}

}  // namespace vtrain
