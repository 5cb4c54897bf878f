#include "client/vtctl/completion.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kBash = R"sh(_vtctl() {
  mapfile -t COMPREPLY < <("${1/#\~/$HOME}" __complete "${COMP_LINE:0:COMP_POINT}" 2>/dev/null)
  if [[ ${COMPREPLY[0]-} == :files ]]; then
    COMPREPLY=()
    compopt -o default
  elif [[ $COMP_WORDBREAKS == *=* ]]; then
    COMPREPLY=("${COMPREPLY[@]#*=}")
  fi
}
complete -F _vtctl vtctl
)sh";

constexpr const char* kZsh = R"sh(#compdef vtctl
_vtctl() {
  local -a found
  found=(${(f)"$(${~words[1]} __complete "${words[1,CURRENT-1]} $PREFIX" 2>/dev/null)"})
  if [[ $found[1] == :files ]]; then
    compset -P '--*='
    _files
  else
    compadd -a found
  fi
}
if [[ $funcstack[1] == _vtctl ]]; then _vtctl; else compdef _vtctl vtctl; fi
)sh";

constexpr const char* kFish = R"sh(function __vtctl_complete
    set -l program (commandline -opc)[1]
    set -l found ($program __complete (commandline -pc | string collect) 2>/dev/null)
    if test "$found[1]" = :files
        __fish_complete_path (commandline -ct)
    else
        string join \n -- $found
    end
end
complete -c vtctl -f -a '(__vtctl_complete)'
)sh";

bool IsPlain(std::string_view word) {
  return !word.empty() && std::ranges::all_of(word, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._-+@/", c);
  });
}

// Where a line has got to in the grammar.
struct Place {
  CLI::App* verb;
  size_t positionals = 0;
  CLI::Option* awaiting_value = nullptr;

  // The verb's own flags, and those of the verbs above it.
  std::map<std::string, CLI::Option*> Flags() const {
    std::map<std::string, CLI::Option*> flags;
    for (CLI::App* app = verb; app != nullptr; app = app->get_parent()) {
      for (CLI::Option* option : app->get_options()) {
        for (const std::string& name : option->get_lnames()) flags["--" + name] = option;
      }
    }
    return flags;
  }

  // Flags take effect, as the line's --server or --context says whose jobs to offer.
  void Advance(const std::string& word) {
    if (awaiting_value != nullptr) {
      const std::string value =
          word.starts_with("~/") ? Environment("HOME") + word.substr(1) : word;
      std::exchange(awaiting_value, nullptr)->add_result(value)->run_callback();
    } else if (word.starts_with('-')) {
      const size_t equals = word.find('=');
      awaiting_value = Flags()[word.substr(0, equals)];
      if (awaiting_value == nullptr) return;
      if (equals != std::string::npos) return Advance(word.substr(equals + 1));
      if (awaiting_value->get_items_expected_max() == 0) Advance("true");
    } else if (CLI::App* inner = verb->get_subcommand_no_throw(word)) {
      verb = inner;
    } else {
      ++positionals;
    }
  }
};

absl::StatusOr<Words> Jobs(const Arguments& arguments, const std::string& start) {
  VT_ASSIGN_OR_RETURN(auto options, client::ResolveConnection(arguments.connection));
  options.call_timeout = std::chrono::seconds(2);  // Someone is waiting at a prompt.
  VT_ASSIGN_OR_RETURN(const auto client, client::JobClient::Connect(options));
  const bool by_id = start.starts_with("job-");
  VT_ASSIGN_OR_RETURN(
      const auto jobs,
      client.List({.name = by_id || start.empty() ? "" : start + "*", .limit = 500}));
  Words words;
  for (const v1::Job& job : jobs) {
    const std::string& name = job.spec().name();
    const bool by_name = IsPlain(name) && !name.starts_with('-');
    if (by_name) words.push_back(name);
    if ((by_id || !by_name) && !job.id().starts_with('-')) words.push_back(job.id());
  }
  return words;
}

Words Values(const CLI::Option& option, const Arguments& arguments, const std::string& start) {
  const std::string type = option.get_type_name();
  if (type == kJobType) return Jobs(arguments, start).value_or(Words());
  if (type == kContextType) {
    const auto config = client::ReadConfig(client::ConfigPath()).value_or(client::Config());
    Words names;
    for (const auto& [name, context] : config.contexts) names.push_back(name);
    return names;
  }
  // CLI11 describes a choice as "TEXT:{a,b}".
  const size_t brace = type.find('{');
  if (brace == std::string::npos) return {};
  return absl::StrSplit(type.substr(brace), absl::ByAnyChar("{,}"), absl::SkipEmpty());
}

// The flag or positional argument that a word which begins with `start` is the value of, or null.
const CLI::Option* OptionAt(const Place& place, const std::string& start) {
  if (place.awaiting_value != nullptr || start.starts_with('-')) return place.awaiting_value;
  const auto positionals =
      place.verb->get_options([](CLI::Option* option) { return option->get_positional(); });
  return place.positionals < positionals.size() ? positionals[place.positionals] : nullptr;
}

Words Keywords(const Place& place, const std::string& start) {
  if (!start.starts_with('-')) return VerbsOf(*place.verb);
  Words flags;
  for (const auto& [name, option] : place.Flags()) flags.push_back(name);
  return flags;
}

}  // namespace

std::vector<std::string> Complete(Grammar& grammar, const std::string& line) {
  Words words = CLI::detail::split_up(line);
  CLI::detail::remove_quotes(words);
  if (words.empty() || line.ends_with(' ')) words.emplace_back();
  Place place{&grammar.app};
  for (size_t i = 1; i + 1 < words.size(); ++i) place.Advance(words[i]);
  std::string start = words.back();
  std::string flag;  // "--state=" of "--state=ru".
  if (const size_t equals = start.find('=');
      start.starts_with("--") && equals != std::string::npos) {
    place.awaiting_value = place.Flags()[start.substr(0, equals)];
    if (place.awaiting_value == nullptr) return {};
    flag = start.substr(0, equals + 1);
    start.erase(0, equals + 1);
  }
  const CLI::Option* option = OptionAt(place, start);
  if (option != nullptr && option->get_type_name() == kFileType) return {":files"};
  const Words candidates =
      option != nullptr ? Values(*option, grammar.arguments, start) : Keywords(place, start);
  std::set<std::string> offered;
  for (const std::string& word : candidates) {
    if (IsPlain(word) && word.starts_with(start)) offered.insert(flag + word);
  }
  return {offered.begin(), offered.end()};
}

absl::Status CompletionScript(const Arguments& arguments) {
  const std::map<std::string, std::string> scripts = {
      {"bash", kBash}, {"zsh", kZsh}, {"fish", kFish}};
  const std::string& script = scripts.at(arguments.shell);
  return Print(arguments, {{"script", script}}, script);
}

}  // namespace vtrain::vtctl
