// vtctl's verbs, flags and help, declared once for parsing and for completion.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "client/vtctl/commands.h"

namespace vtrain::vtctl {

// Type names of arguments, by which completion knows what to offer.
inline constexpr const char* kJobType = "NAME|ID";
inline constexpr const char* kContextType = "CONTEXT";
inline constexpr const char* kFileType = "FILE";

using Action = std::function<absl::Status(const Arguments&)>;

struct Grammar {
  explicit Grammar(const std::string& version);

  CLI::App app;
  // Parsing sets these.
  Arguments arguments;
  Action chosen;
};

std::vector<std::string> VerbsOf(const CLI::App& app);

}  // namespace vtrain::vtctl
