// What vtctl's verbs are declared with.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>

#include "client/vtctl/grammar.h"
#include "common/status.h"

namespace vtrain::vtctl {

struct Help {
  const char* name;
  const char* summary;
  std::vector<const char*> examples;  // Each follows "vtctl NAME".
};

inline Action Locally(Action local) {
  return [action = std::move(local)](const Arguments& arguments) {
    if (arguments.connection == client::ConnectionFlags()) return action(arguments);
    return Invalid("this command works on local files; leave out --server and its like");
  };
}

inline CLI::Validator AtLeast(int64_t least) {
  return {[least](const std::string& text) {
            int64_t number = 0;
            const bool fits = absl::SimpleAtoi(text, &number) && number >= least;
            return fits ? "" : absl::StrCat("must be a whole number, at least ", least);
          },
          ""};
}

// Adds verbs to one parent, under one heading of its help.
class Verbs {
 public:
  Verbs(Grammar& grammar, CLI::App& parent, std::string heading)
      : grammar_(grammar), parent_(parent), heading_(std::move(heading)) {}

  CLI::App& Add(const Help& help, const Action& action = nullptr) const {
    CLI::App& verb = *parent_.add_subcommand(help.name, help.summary)->group(heading_);
    const std::string start = absl::StrCat(
        "\n  vtctl ", &parent_ == &grammar_.app ? "" : parent_.get_name() + " ", help.name);
    std::string footer = "Examples:";
    for (const char* example : help.examples) {
      absl::StrAppend(&footer, start, *example == '\0' ? "" : " ", example);
    }
    verb.footer(footer + "\n\n`vtctl --help` has the environment variables and exit codes.");
    if (action) verb.callback([&chosen = grammar_.chosen, action] { chosen = action; });
    return verb;
  }

  // A verb whose first argument is a job.
  CLI::App& AddOnJob(const Help& help, const Action& action) const {
    CLI::App& verb = Add(help, action);
    verb.add_option("JOB", grammar_.arguments.job, "A job's name or id, or the start of either")
        ->type_name(kJobType)
        ->required();
    return verb;
  }

 private:
  Grammar& grammar_;
  CLI::App& parent_;
  std::string heading_;
};

// `check`, `data check` and `data preview`.
void AddDataVerbs(const Verbs& verbs, Grammar& grammar);
void AddReconstructVerb(const Verbs& verbs);
void AddSampleVerb(const Verbs& verbs);

}  // namespace vtrain::vtctl
