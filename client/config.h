// The user's named servers, and the choice between them, the environment and a program's flags.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "client/connection.h"

namespace vtrain::client {

// A server and how to reach it. An empty field says nothing.
struct Context {
  std::string server;
  std::string token;
  std::string token_file;
  std::string ca_file;
  bool tls = false;

  bool operator==(const Context&) const = default;
};

struct Config {
  std::string current;
  std::map<std::string, Context> contexts;

  // NOT_FOUND lists the names that there are.
  absl::StatusOr<Context> Find(const std::string& name) const;
};

// $VT_CONFIG, or vtrain/config.yaml in $XDG_CONFIG_HOME or ~/.config.
std::filesystem::path ConfigPath();
// A file that does not exist has no contexts.
absl::StatusOr<Config> ReadConfig(const std::filesystem::path& file);
// Replaces the file in one step, with one that only its owner can read.
absl::Status WriteConfig(const std::filesystem::path& file, const Config& config);

// What the user told this program itself.
struct ConnectionFlags {
  Context given;
  std::string context;
  bool insecure = false;

  bool operator==(const ConnectionFlags&) const = default;
};

// Takes each setting from the flags, else the VT_* variables, else the context. A context counts
// only for its own server, so its token never goes to another.
absl::StatusOr<ConnectionOptions> ResolveConnection(const ConnectionFlags& flags = {});

// The options that one context gives by itself, with its token read from its file.
absl::StatusOr<ConnectionOptions> ToOptions(const Context& context);

}  // namespace vtrain::client
