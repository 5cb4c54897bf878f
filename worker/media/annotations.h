#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/footage.h"
#include "worker/media/input.h"

namespace vtrain::media {

// A Location of kind kSkeletons or kLabelledMasks. Each picture has the size of the frame that it
// belongs to. `may_read` is asked before each file is opened.
absl::StatusOr<std::unique_ptr<Footage>> OpenAnnotations(const Location& location,
                                                         AccessCheck may_read);

}  // namespace vtrain::media
