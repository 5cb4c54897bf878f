// `vtctl context`: edits the config file. No command here prints a token.
#include <unistd.h>

#include <iostream>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "client/vtctl/commands.h"
#include "client/vtctl/terminal.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::vtctl {
namespace {

using client::Config;
using client::ConfigPath;
using client::Context;

absl::StatusOr<std::string> ReadToken() {
  std::string token;
  if (isatty(STDIN_FILENO) == 0) {
    std::getline(std::cin, token);
  } else if (const char* typed = getpass("Token: ")) {
    token = typed;
  }
  absl::StripAsciiWhitespace(&token);
  if (token.empty()) return Invalid("--token-stdin: there is no token on standard input");
  return token;
}

bool UsesTls(const Context& context) { return context.tls || !context.ca_file.empty(); }

nlohmann::json WithoutTokens(const Config& config) {
  nlohmann::json contexts = nlohmann::json::array();
  for (const auto& [name, context] : config.contexts) {
    contexts.push_back({{"name", name},
                        {"server", context.server},
                        {"tls", UsesTls(context)},
                        {"ca_file", context.ca_file},
                        {"token_file", context.token_file},
                        {"has_token", !context.token.empty() || !context.token_file.empty()}});
  }
  return {{"current", config.current}, {"contexts", contexts}};
}

absl::Status Commit(const Arguments& arguments, const Config& config, std::string_view outcome) {
  VT_RETURN_IF_ERROR(WriteConfig(ConfigPath(), config));
  return Print(arguments, WithoutTokens(config),
               absl::StrCat("Context ", Printable(arguments.context), " is ", outcome, "\n"));
}

}  // namespace

absl::Status AddContext(const Arguments& arguments) {
  Context context = arguments.connection.given;
  if (arguments.context.empty()) return Invalid("a context's name cannot be empty");
  if (context.server.empty()) return Invalid("a context needs --server HOST:PORT");
  if (arguments.connection.insecure || !arguments.connection.context.empty()) {
    return Invalid("a context cannot hold --insecure or --context");
  }
  if (arguments.token_stdin && !context.token_file.empty()) {
    return Invalid("give --token-stdin or --token-file, not both");
  }
  VT_ASSIGN_OR_RETURN(Config config, client::ReadConfig(ConfigPath()));
  if (config.contexts.contains(arguments.context)) {
    return Refused("context '", arguments.context, "' already exists; remove it first");
  }
  if (arguments.token_stdin) {
    VT_ASSIGN_OR_RETURN(context.token, ReadToken());
  }
  for (std::string* path : {&context.token_file, &context.ca_file}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path);
  }
  // Checks the files and the token. Whether it may travel in clear is decided at each use.
  VT_ASSIGN_OR_RETURN(client::ConnectionOptions options, ToOptions(context));
  options.allow_token_in_clear = true;
  VT_RETURN_IF_ERROR(client::Connection::Open(options).status());
  config.contexts[arguments.context] = context;
  if (config.current.empty()) config.current = arguments.context;
  return Commit(arguments, config,
                config.current == arguments.context ? "added, and current" : "added");
}

absl::Status UseContext(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(Config config, client::ReadConfig(ConfigPath()));
  VT_RETURN_IF_ERROR(config.Find(arguments.context).status());
  config.current = arguments.context;
  for (const char* variable : {"VT_SERVER", "VT_CONTEXT"}) {
    if (!Environment(variable).empty()) std::cerr << "Note: " << variable << " overrides it\n";
  }
  return Commit(arguments, config, "current");
}

absl::Status RemoveContext(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(Config config, client::ReadConfig(ConfigPath()));
  VT_RETURN_IF_ERROR(config.Find(arguments.context).status());
  config.contexts.erase(arguments.context);
  if (config.current == arguments.context) config.current.clear();
  return Commit(arguments, config, "removed");
}

absl::Status ListContexts(const Arguments& arguments) {
  VT_ASSIGN_OR_RETURN(const Config config, client::ReadConfig(ConfigPath()));
  Table table({"CURRENT", "NAME", "SERVER", "TLS", "TOKEN"});
  for (const auto& [name, context] : config.contexts) {
    table.Add({name == config.current ? "*" : "", name, context.server,
               UsesTls(context) ? "yes" : "no",
               context.token.empty() ? context.token_file : "stored"});
  }
  return Print(arguments, WithoutTokens(config), table.Text(Screen::Of(STDOUT_FILENO)));
}

}  // namespace vtrain::vtctl
