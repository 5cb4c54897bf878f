// Shell patterns over names, in which `*` also matches dots.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>

namespace vtrain {

inline bool Matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

template <typename Patterns>
bool MatchesAny(const Patterns& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(),
                     [&](const std::string& pattern) { return Matches(pattern, name); });
}

}  // namespace vtrain
