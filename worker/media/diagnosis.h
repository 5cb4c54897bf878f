#pragma once

#include <absl/status/status.h>

#include "worker/media/input.h"

namespace vtrain::media {

// Names the usual mishaps of downloading, which FFmpeg calls "invalid data" or does not notice.
absl::Status Diagnose(const Input& input);

// Replaces the `failure` to decode a JPEG or PNG that lacks its end. That is no fault by itself, as
// other data may follow the end.
absl::Status ExplainImageFailure(const Input& input, const absl::Status& failure);

// `promised` is the size that the file's own structure calls for.
absl::Status CheckComplete(const Input& input, uint64_t promised);

}  // namespace vtrain::media
