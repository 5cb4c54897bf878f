#include "client/vtctl/command_line.h"

#include <algorithm>
#include <iostream>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "client/vtctl/completion.h"
#include "client/vtctl/grammar.h"
#include "common/nearest.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

int Fail(std::string_view message, int code = 1) {
  std::cerr << "vtctl: " << Printable(message) << "\n";
  return code;
}

std::string UsageError(const CLI::App* app, const CLI::Error& error) {
  const std::vector<std::string> extra = app->remaining(/*recurse=*/true);
  std::string command = "vtctl";
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    absl::StrAppend(&command, " ", app->get_name());
  }
  const std::vector<std::string> verbs = VerbsOf(*app);
  std::string mistake(absl::StripPrefix(error.what(), "vtctl: "));
  if (!verbs.empty() && !extra.empty() && !extra.front().starts_with('-')) {
    mistake = absl::StrCat("there is no command '", extra.front(), "'; did you mean '",
                           Nearest(extra.front(), verbs), "'?");
  }
  return absl::StrCat("vtctl: ", Printable(mistake), "\nSee `", command, " --help`.\n");
}

}  // namespace

int RunCommandLine(std::vector<std::string> words, const std::string& version) try {
  Grammar grammar(version);
  if (words.size() == 2 && words[0] == kCompleteVerb) {
    for (const std::string& word : Complete(grammar, words[1])) std::cout << word << "\n";
    return 0;
  }
  grammar.app.failure_message(UsageError);
  std::ranges::reverse(words);  // As CLI11 wants them.
  CLI11_PARSE(grammar.app, words);
  if (!grammar.chosen) {
    std::cerr << grammar.app.help();
    return 1;
  }
  const absl::Status status = grammar.chosen(grammar.arguments);
  return status.ok() ? 0 : Fail(status.message(), absl::IsCancelled(status) ? kInterrupted : 1);
} catch (const std::exception& error) {
  return Fail(error.what());
}

}  // namespace vtrain::vtctl
