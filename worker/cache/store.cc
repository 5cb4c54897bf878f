#include "worker/cache/store.h"

#include <chrono>
#include <random>
#include <vector>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "worker/cache/digest.h"

namespace vtrain::cache {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDrafts = "drafts";

}  // namespace

std::string Spread(std::string_view folder, std::string_view name) {
  return absl::StrCat(folder, "/", name.substr(0, 2), "/", name);
}

absl::StatusOr<std::string> Store::Read(const std::string& name) const {
  VT_ASSIGN_OR_RETURN(std::string bytes, ReadFile(root_ / name));
  const size_t size = bytes.size() - std::min(bytes.size(), kDigestSize);
  const std::string_view all = bytes;
  // With the name, so that a sound record in another's place is refused too.
  if (all.substr(size) != Digest({name, all.substr(0, size)})) {
    return Damaged((root_ / name).string(), " does not match its checksum");
  }
  bytes.resize(size);
  return bytes;
}

absl::Status Store::Write(const std::string& name, std::string_view record) const {
  if (files_ == nullptr) return absl::OkStatus();
  const fs::path path = root_ / name;
  VT_RETURN_IF_ERROR(files_->EnsureFolder(root_ / kDrafts));
  VT_RETURN_IF_ERROR(files_->EnsureFolder(path.parent_path()));
  std::random_device random;
  const fs::path draft = root_ / kDrafts / absl::StrCat(random(), "-", random(), "-", random());
  const auto write = [&]() -> absl::Status {
    VT_ASSIGN_OR_RETURN(const auto file, files_->Open(draft, FileSystem::Mode::kReplace));
    VT_RETURN_IF_ERROR(file->Append(record));
    return file->Append(Digest({name, record}));
  };
  absl::Status status = write();
  if (status.ok()) status = files_->Rename(draft, path);
  if (!status.ok()) files_->RemoveAll(draft).IgnoreError();
  return status;
}

void Store::RemoveOldDrafts() const {
  if (files_ == nullptr) return;
  const auto limit = fs::file_time_type::clock::now() - std::chrono::days(1);
  for (const fs::path& draft : ListFolder(root_ / kDrafts).value_or(std::vector<fs::path>())) {
    // The folder may be one that the user keeps other things in.
    if (draft.filename().native().find_first_not_of("0123456789-") != std::string::npos) continue;
    std::error_code error;
    if (fs::is_regular_file(draft, error) && fs::last_write_time(draft, error) < limit && !error) {
      files_->RemoveAll(draft).IgnoreError();
    }
  }
}

}  // namespace vtrain::cache
