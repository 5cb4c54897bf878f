// Shell completion. Each shell's script only passes the line to `vtctl __complete`.
#pragma once

#include <string>
#include <vector>

#include "client/vtctl/grammar.h"

namespace vtrain::vtctl {

inline constexpr const char* kCompleteVerb = "__complete";

// The words that may end `line`, or ":files" alone for the shell's own file names. No word has a
// character that means something to a shell; a job with such a name is offered by its id.
std::vector<std::string> Complete(Grammar& grammar, const std::string& line);

}  // namespace vtrain::vtctl
