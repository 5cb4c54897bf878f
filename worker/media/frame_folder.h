#pragma once

#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/input.h"

namespace vtrain::media {

// The images of a folder, in natural order of name.
struct FrameFiles {
  static absl::StatusOr<FrameFiles> List(const std::string& folder, AccessCheck may_read);

  // Any file in or below the folder, if it may be read.
  absl::StatusOr<Input> Open(const std::string& name) const;
  int64_t memory_bytes() const {
    constexpr int64_t kBytesPerName = 80;
    return kBytesPerName * std::ssize(names);
  }

  std::string folder;
  std::vector<std::string> names;  // At least one.
  AccessCheck may_read;
};

// The folder's images as one video. `may_read` is asked before each of them is opened.
absl::StatusOr<std::unique_ptr<Footage>> OpenFrameFolder(const std::string& path, double fps,
                                                         AccessCheck may_read);

}  // namespace vtrain::media
