// Reads and writes config.yaml, which the Python client reads too.
#include <fcntl.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <ranges>
#include <utility>

#include <absl/strings/str_join.h>
#include <yaml-cpp/yaml.h>

#include "client/config.h"
#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::client {
namespace {

namespace fs = std::filesystem;

struct TextKey {
  const char* name;
  std::string Context::* field;
};
constexpr std::array<TextKey, 4> kTextKeys{{{"server", &Context::server},
                                            {"token", &Context::token},
                                            {"token_file", &Context::token_file},
                                            {"ca_file", &Context::ca_file}}};

// Mistakes are thrown as yaml-cpp throws its own, with their line.
void Require(bool condition, const YAML::Node& node, const std::string& mistake) {
  if (!condition) throw YAML::Exception(node.Mark(), mistake);
}

std::string TextOf(const YAML::Node& key, const YAML::Node& value) {
  Require(value.IsScalar() || value.IsNull(), key, key.Scalar() + ": must be text");
  return value.Scalar();
}

const YAML::Node& MapOf(const YAML::Node& node, const std::string& what) {
  Require(node.IsMap() || node.IsNull(), node, what + " must be a map");
  return node;
}

Context ParseContext(const YAML::Node& name, const YAML::Node& node) {
  Context context;
  for (const auto& entry : MapOf(node, "a context")) {
    const std::string& key = entry.first.Scalar();
    if (key == "tls") {
      Require(YAML::convert<bool>::decode(entry.second, context.tls), entry.first,
              "tls: must be true or false");
      continue;
    }
    const auto* known = std::ranges::find(kTextKeys, key, &TextKey::name);
    Require(known != kTextKeys.end(), entry.first,
            key + ": unknown key; a context has server, token, token_file, tls and ca_file");
    context.*known->field = TextOf(entry.first, entry.second);
  }
  Require(!context.server.empty(), name, name.Scalar() + ": needs a server");
  Require(context.token.empty() || context.token_file.empty(), name,
          name.Scalar() + ": give token or token_file, not both");
  return context;
}

Config ParseConfig(const YAML::Node& root) {
  Config config;
  for (const auto& entry : MapOf(root, "the file")) {
    const std::string& key = entry.first.Scalar();
    if (key == "current") {
      config.current = TextOf(entry.first, entry.second);
      continue;
    }
    Require(key == "contexts", entry.first, key + ": unknown key; there are current and contexts");
    for (const auto& named : MapOf(entry.second, "contexts")) {
      config.contexts[named.first.Scalar()] = ParseContext(named.first, named.second);
    }
  }
  return config;
}

// Text is quoted, or other readers would take a name such as `no` or `1` for something else.
std::string ToYaml(const Config& config) {
  YAML::Emitter out;
  out << YAML::BeginMap;
  if (!config.current.empty()) out << "current" << YAML::DoubleQuoted << config.current;
  out << "contexts" << YAML::BeginMap;
  for (const auto& [name, context] : config.contexts) {
    out << YAML::DoubleQuoted << name << YAML::BeginMap;
    for (const auto& [key, field] : kTextKeys) {
      if (!(context.*field).empty()) out << key << YAML::DoubleQuoted << context.*field;
    }
    if (context.tls) out << "tls" << true;
    out << YAML::EndMap;
  }
  out << YAML::EndMap << YAML::EndMap;
  return absl::StrCat(out.c_str(), "\n");
}

}  // namespace

absl::StatusOr<Context> Config::Find(const std::string& name) const {
  if (const auto found = contexts.find(name); found != contexts.end()) return found->second;
  return absl::NotFoundError(
      absl::StrCat("there is no context '", name, "'; ",
                   contexts.empty() ? "add it with `vtctl context add`" : "choose one of: ",
                   absl::StrJoin(std::views::keys(contexts), ", ")));
}

fs::path ConfigPath() {
  if (const std::string file = Environment("VT_CONFIG"); !file.empty()) return file;
  const std::string base = Environment("XDG_CONFIG_HOME");
  return fs::path(base.empty() ? Environment("HOME") + "/.config" : base) / "vtrain/config.yaml";
}

absl::StatusOr<Config> ReadConfig(const fs::path& file) {
  if (!Exists(file)) return Config{};
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  try {
    return ParseConfig(YAML::Load(text));
  } catch (const YAML::Exception& error) {
    return Invalid(file.string(), ":", error.mark.line + 1, ": ", error.msg);
  }
}

absl::Status WriteConfig(const fs::path& file, const Config& config) {
  // A link, as into a folder of dotfiles, stays a link.
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(file), error);
  if (error || (Exists(target) && !fs::is_regular_file(target, error))) {
    return Refused("cannot write ", file.string(), ": ", error ? error.message() : "not a file");
  }
  FileSystem disk;
  VT_RETURN_IF_ERROR(disk.EnsureFolder(target.parent_path()));
  std::string draft = target.string() + ".XXXXXX";
  const int number = mkostemp(draft.data(), O_CLOEXEC);  // With mode 0600.
  if (number < 0) return absl::ErrnoToStatus(errno, "cannot write " + file.string());
  const FileDescriptor opened(number, draft);
  absl::Status status = opened.Write(ToYaml(config));
  if (status.ok()) status = opened.Sync();
  if (status.ok()) status = disk.Publish(draft, target);
  if (!status.ok()) disk.RemoveAll(draft).IgnoreError();
  return status;
}

}  // namespace vtrain::client
