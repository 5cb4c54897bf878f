#include "server/auth/token_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "common/file_descriptor.h"
#include "common/file_system.h"
#include "common/status.h"
#include "server/auth/token.h"

namespace vtrain::server {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> Words(std::string_view line) {
  return absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"),
                        absl::SkipEmpty());
}

absl::Status CheckUserName(const std::string& user) {
  if (user == AsUserName(user)) return absl::OkStatus();
  return Invalid("a user's name has 1 to 64 letters, digits and . _ @ -, and no dot first");
}

// A running server sees the old file or the new one, never a part.
absl::Status Rewrite(const fs::path& file,
                     const std::function<absl::Status(std::string& text)>& change) {
  VT_ASSIGN_OR_RETURN(const FileDescriptor lock, LockFile(file.string() + ".lock"));
  VT_ASSIGN_OR_RETURN(std::string text, Exists(file) ? ReadFile(file) : std::string());
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  VT_RETURN_IF_ERROR(change(text));
  FileSystem files;
  const fs::path staged = file.string() + ".new";
  VT_RETURN_IF_ERROR(files.WriteFile(staged, text));
  // Under sudo, the server's own user must still be able to read it.
  struct stat old{};
  if (stat(file.c_str(), &old) == 0 && chown(staged.c_str(), old.st_uid, old.st_gid) != 0) {
    return Refused("cannot keep the owner of ", file.string(), "; run this as that user");
  }
  fs::permissions(staged, static_cast<fs::perms>(old.st_mode == 0 ? 0600 : old.st_mode & 0777));
  return files.Publish(staged, fs::absolute(file));
}

}  // namespace

std::string RoleName(v1::Role role) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::Role_Name(role), "ROLE_"));
}

absl::StatusOr<v1::Role> ParseRole(const std::string& name) {
  for (const v1::Role role : {v1::ROLE_VIEWER, v1::ROLE_USER, v1::ROLE_ADMIN}) {
    if (name == RoleName(role)) return role;
  }
  return Invalid("the role must be viewer, user or admin");
}

std::string AsUserName(std::string_view text) {
  std::string name(text.empty() ? "anonymous" : text.substr(0, 64));
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isalnum(c) && !absl::StrContains("._@-", c); }, '_');
  if (name.starts_with('.')) name[0] = '_';
  return name;
}

absl::StatusOr<std::map<std::string, Caller>> ReadTokenFile(const fs::path& file) {
  VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(file));
  std::map<std::string, Caller> callers;
  int number = 0;
  for (const std::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xef\xbb\xbf"), '\n')) {
    const std::string place = absl::StrCat(file.string(), ":", ++number);
    const std::vector<std::string> words = Words(line);
    if (words.empty()) continue;
    if (words.size() != 3 || words[0].size() != HashOf("").size() ||
        !std::ranges::all_of(words[0], absl::ascii_isxdigit)) {
      return Invalid(place, ": expected a token's SHA-256, a user and a role");
    }
    VT_RETURN_IF_ERROR(About(place, CheckUserName(words[1])));
    VT_ASSIGN_OR_RETURN(const v1::Role role, About(place, ParseRole(words[2])));
    callers[absl::AsciiStrToLower(words[0])] = {words[1], role};
  }
  return callers;
}

absl::StatusOr<std::string> AddToken(const fs::path& file, const Caller& caller) {
  VT_RETURN_IF_ERROR(CheckUserName(caller.user));
  if (Exists(file)) VT_RETURN_IF_ERROR(ReadTokenFile(file).status());
  const std::string token = NewToken();
  VT_RETURN_IF_ERROR(Rewrite(file, [&](std::string& text) {
    absl::StrAppend(&text, HashOf(token), " ", caller.user, " ", RoleName(caller.role), "\n");
    return absl::OkStatus();
  }));
  return token;
}

absl::Status RevokeTokens(const fs::path& file, const std::string& user) {
  return Rewrite(file, [&](std::string& text) {
    const std::string before = std::exchange(text, "");
    bool found = false;
    for (const std::string_view line : absl::StrSplit(absl::StripSuffix(before, "\n"), '\n')) {
      const std::vector<std::string> words = Words(line);
      const bool theirs = words.size() > 1 && words[1] == user;
      found |= theirs;
      if (!theirs) absl::StrAppend(&text, line, "\n");
    }
    return found ? absl::OkStatus() : Invalid(file.string(), " has no token of ", user);
  });
}

}  // namespace vtrain::server
