#pragma once

#include <string>
#include <vector>

namespace vtrain::vtctl {

// Runs the command that `words`, without the program's name, spell, and returns its exit code.
int RunCommandLine(std::vector<std::string> words, const std::string& version);

}  // namespace vtrain::vtctl
