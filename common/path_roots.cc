#include "common/path_roots.h"

#include <algorithm>
#include <optional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

namespace vtrain {
namespace {

namespace fs = std::filesystem;

// Empty where that cannot be known: past a link that leads nowhere, or a ".." after a name that
// does not exist yet. weakly_canonical would guess in both cases.
std::optional<fs::path> Destination(const fs::path& path) {
  std::error_code error;
  std::vector<fs::path> missing;
  fs::path existing = fs::absolute(path, error);
  fs::path resolved = fs::canonical(existing, error);
  for (; error; resolved = fs::canonical(existing, error)) {
    if (!existing.has_relative_path() || existing.filename() == ".." ||
        fs::is_symlink(existing, error)) {
      return std::nullopt;
    }
    if (existing.has_filename() && existing.filename() != ".") {
      missing.insert(missing.begin(), existing.filename());
    }
    existing = existing.parent_path();
  }
  for (const fs::path& name : missing) resolved /= name;
  return resolved;
}

PathRoots& ProcessRoots() {
  static auto* roots = new PathRoots;
  return *roots;
}

thread_local bool unconfined = false;

}  // namespace

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

PathRoots PathRoots::For(const std::string& user) const {
  PathRoots own = *this;
  for (auto* roots : {&own.writable, &own.read_only}) {
    for (std::string& root : *roots) {
      // Links from {user} on are not followed, or a user could move their own root.
      const size_t mark = root.find("{user}");
      const size_t own_part = mark == std::string::npos ? root.size() : root.rfind('/', mark) + 1;
      const fs::path fixed = own_part == 0 ? "." : root.substr(0, own_part);
      const fs::path whole = (Destination(fixed).value_or(fixed) /
                              absl::StrReplaceAll(root.substr(own_part), {{"{user}", user}}))
                                 .lexically_normal();
      root = whole.has_filename() ? whole : whole.parent_path();
    }
  }
  return own;
}

absl::Status PathRoots::Check(const fs::path& path, Access access) const {
  if (empty()) return absl::OkStatus();
  std::vector<std::string> roots = writable;
  if (access == Access::kRead) roots.insert(roots.end(), read_only.begin(), read_only.end());
  const std::optional<fs::path> destination = Destination(path);
  const auto allows = [&](const std::string& root) {
    return IsWithin(*destination, root) ||
           (access == Access::kMakeFolder && IsWithin(root, *destination));
  };
  if (destination && std::ranges::any_of(roots, allows)) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat(
      path.string(), " leads outside the folders that this server lets jobs ",
      access == Access::kRead ? "read" : "write to", " (", absl::StrJoin(roots, ", "), ")"));
}

std::vector<std::string> PathRoots::Flags() const {
  std::vector<std::string> flags;
  flags.reserve(writable.size() + read_only.size());
  for (const std::string& root : writable) flags.push_back("--root=" + root);
  for (const std::string& root : read_only) flags.push_back("--read-root=" + root);
  return flags;
}

void ConfineProcess(const PathRoots& roots) { ProcessRoots() = roots; }

const PathRoots& RootsOfProcess() { return ProcessRoots(); }

absl::Status CheckAccess(const fs::path& path, Access access) {
  return unconfined ? absl::OkStatus() : RootsOfProcess().Check(path, access);
}

Unconfined::Unconfined() { unconfined = true; }
Unconfined::~Unconfined() { unconfined = false; }

}  // namespace vtrain
