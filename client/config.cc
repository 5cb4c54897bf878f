#include "client/config.h"

#include <utility>

#include <absl/strings/ascii.h>

#include "common/file_descriptor.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::client {
namespace {

absl::StatusOr<bool> Switch(const char* variable) {
  const std::string value = Environment(variable);
  if (value.empty() || value == "0" || value == "1") return value == "1";
  return Invalid(variable, ": must be 1 or 0, not '", value, "'");
}

absl::StatusOr<ConnectionFlags> FromEnvironment() {
  ConnectionFlags flags{.given = {.server = Environment("VT_SERVER"),
                                  .token = Environment("VT_TOKEN"),
                                  .ca_file = Environment("VT_CA_FILE")},
                        .context = Environment("VT_CONTEXT")};
  VT_ASSIGN_OR_RETURN(flags.given.tls, Switch("VT_TLS"));
  VT_ASSIGN_OR_RETURN(flags.insecure, Switch("VT_INSECURE"));
  return flags;
}

// The context of that name, or else the current one, or else an empty one.
absl::StatusOr<Context> StoredContext(std::string name) {
  const std::filesystem::path file = ConfigPath();
  VT_ASSIGN_OR_RETURN(const Config config, ReadConfig(file));
  if (name.empty()) name = config.current;
  if (name.empty()) return Context{};
  VT_ASSIGN_OR_RETURN(Context context, config.Find(name));
  for (std::string* path : {&context.token_file, &context.ca_file}) {
    if (path->starts_with("~/")) path->replace(0, 1, Environment("HOME"));
    if (!path->empty()) *path = file.parent_path() / *path;
  }
  return context;
}

void FillGaps(Context& chosen, const Context& weaker) {
  if (chosen.server.empty()) chosen.server = weaker.server;
  if (chosen.ca_file.empty()) chosen.ca_file = weaker.ca_file;
  if (chosen.token.empty() && chosen.token_file.empty()) {
    chosen.token = weaker.token;
    chosen.token_file = weaker.token_file;
  }
  chosen.tls |= weaker.tls;
}

}  // namespace

absl::StatusOr<ConnectionOptions> ToOptions(const Context& context) {
  ConnectionOptions options{
      .address = context.server.empty() ? kDefaultServerAddress : context.server,
      .tls = context.tls,
      .ca_file = context.ca_file,
      .token = context.token};
  if (!context.token_file.empty()) {
    VT_ASSIGN_OR_RETURN(options.token, About("the token file", ReadFile(context.token_file)));
  }
  absl::StripAsciiWhitespace(&options.token);
  if (options.token.empty() && !context.token_file.empty()) {
    return Invalid("the token file ", context.token_file, " is empty");
  }
  return options;
}

absl::StatusOr<ConnectionOptions> ResolveConnection(const ConnectionFlags& flags) {
  VT_ASSIGN_OR_RETURN(ConnectionFlags environment, FromEnvironment());
  // A context named by a flag beats VT_SERVER, and so the variables that were meant for it.
  if (!flags.context.empty() && !environment.given.server.empty()) environment = {};
  VT_ASSIGN_OR_RETURN(const Context stored,
                      StoredContext(flags.context.empty() ? environment.context : flags.context));
  Context chosen = flags.given;
  FillGaps(chosen, environment.given);
  if (chosen.server.empty() || chosen.server == stored.server) {
    FillGaps(chosen, stored);
  } else if (!flags.context.empty()) {
    return Invalid("context '", flags.context, "' is for ", stored.server, ", not ", chosen.server,
                   "; leave out --context or --server");
  }
  VT_ASSIGN_OR_RETURN(ConnectionOptions options, ToOptions(chosen));
  options.allow_token_in_clear = flags.insecure || environment.insecure;
  return options;
}

}  // namespace vtrain::client
