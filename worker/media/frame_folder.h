#pragma once

#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"

namespace vtrain::media {

using AccessCheck = std::function<absl::Status(const std::string& path)>;

// The folder's images as one video. `may_read` is asked before each of them is opened.
absl::StatusOr<std::unique_ptr<Footage>> OpenFrameFolder(const std::string& path, double fps,
                                                         AccessCheck may_read);

}  // namespace vtrain::media
