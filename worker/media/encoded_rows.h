#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/input.h"

namespace vtrain::media {

// A Location of kind kEncodedRows. A row has a key, then an image in base64, and perhaps whether
// that is valid. A lone row is an image. `may_read` is asked about the file's index of lines.
absl::StatusOr<std::unique_ptr<Footage>> OpenEncodedRows(const Location& location,
                                                         const AccessCheck& may_read);

}  // namespace vtrain::media
