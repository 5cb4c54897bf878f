// Keeps a job's paths within the folders that the operator allows.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <absl/status/status.h>

namespace vtrain {

enum class Access { kRead, kWrite, kMakeFolder };

// Without any roots, every path is allowed.
struct PathRoots {
  std::vector<std::string> writable;
  std::vector<std::string> read_only;

  bool empty() const { return writable.empty() && read_only.empty(); }
  // Replaces {user}, and resolves the links before it, as Check needs.
  PathRoots For(const std::string& user) const;
  // PERMISSION_DENIED unless the place that `path` leads to, which need not exist, is in a root.
  absl::Status Check(const std::filesystem::path& path, Access access) const;
  // As vt-worker takes them.
  std::vector<std::string> Flags() const;
};

// Whether `path` is `folder` or below it. Both have their links resolved.
bool IsWithin(const std::filesystem::path& path, const std::filesystem::path& folder);

// A spec names only folders, and links inside them may lead anywhere. A worker therefore checks
// each file as it opens it. Confine the process before any other thread uses files.
void ConfineProcess(const PathRoots& roots);
const PathRoots& RootsOfProcess();
absl::Status CheckAccess(const std::filesystem::path& path, Access access);

// Lifts that for this thread while it lives, for paths that no job has chosen, such as a cache's.
class Unconfined {
 public:
  Unconfined();
  Unconfined(const Unconfined&) = delete;
  Unconfined& operator=(const Unconfined&) = delete;
  ~Unconfined();
};

}  // namespace vtrain
